# Runs in the probe VM. Each attempt prints its name and how it ended.
gateway=$1 open=$2 shut=$3 elsewhere=$4

echo "layer $(<"$5")"
printf 'clock %(%s)T\n' -1

attempt() {
    if ("${@:2}") 2>/dev/null; then echo "$1 reached"; else echo "$1 refused"; fi
}
tcp() { exec 3<>"/dev/tcp/$1/$2"; }
# A refusal comes back as an error on the next read. Silence ends it with a status above 128.
udp() {
    exec 3<>"/dev/udp/$1/$2" && echo probe >&3 || return
    read -r -n 1 -t 20 <&3
    (($? != 1))
}

(tcp "$gateway" "$open" && read -r -t 20 word <&3 && echo "answer $word") 2>/dev/null
attempt port tcp "$gateway" "$shut"
attempt udp udp "$gateway" "$open"
# Last, since with no firewall it hangs until the time limit.
attempt address tcp "$elsewhere" "$open"
