#!/bin/bash
# Warms a VM up: `template DIRECTORY CHECKOUT COMMAND`, `toolchains SIZE` or `clone`.
# It must run nothing of setup's.
set -e
# No layer holds /dev/shm, so setup cannot have put anything under this name.
drill=/dev/shm/.healhost-drill

# What a verify does around its check, in a repository of this script's own.
practise() (
    cd "$1"
    git reset --hard "$2" -- >/dev/null
    find . -maxdepth 8 -name .git -prune -o -type f -name '*.xml' -newer file
)

if [[ $1 == clone ]]; then
    practise $drill new
    exit
elif [[ $1 == toolchains ]]; then
    find /opt/ci-runner/bin /opt/hostedtoolcache -type f -size +4M \( -executable -o -name '*.so*' \) \
        -exec cat {} + | head -c "$2" >/dev/null
    exit
fi

repository=$(mktemp -d -p "$2" drill.XXXXXXXX)
git init --quiet --template= "$repository"
for text in old new; do
    printf 'commit refs/heads/%s\ncommitter healhost <> 0 +0000\ndata 0\n' $text
    printf 'M 644 inline file\ndata 3\n%s\n' $text
done | git -C "$repository" -c fastimport.unpackLimit=0 fast-import --quiet
git -C "$repository" symbolic-ref HEAD refs/heads/practice
practise "$repository" old
ln -s "$repository" $drill

find "$3/" -xdev -name node_modules -prune -o -printf '%s\n' 2>/dev/null | head -n 20000 >/dev/null
# An imported image lets setup install there, and a toolchain would load what it finds.
[[ -w /usr/local ]] || PATH=/usr/local/bin:$PATH eval "$4"
