#!/usr/bin/env bash
# Lays out a guest's files, and runs a job in them as the guest's user. It runs in new namespaces.
#
#   guest.sh IMAGE SCRATCH PROGRAM CHECKOUT RECORDING JOB WORKFLOW PLACE
set -euo pipefail
readonly ROOT=$2/root

mkdir "$2"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work,redirect_dir=on" "$ROOT"
mount -t proc proc "$ROOT/proc"
mount -t tmpfs tmpfs "$ROOT/dev"
cp -a /dev/{null,zero,full,random,urandom,tty} "$ROOT/dev"
mkdir -m 1777 "$ROOT"/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts "$ROOT/dev/pts"
ln -s pts/ptmx /proc/self/fd "$ROOT/dev"
for stream in 0:in 1:out 2:err; do
    ln -s "fd/${stream%:*}" "$ROOT/dev/std${stream#*:}"
done

mkdir -p "$ROOT"/{opt/healhost/bin,work/.healhost,home/heal}
cp "$3" "$ROOT/opt/healhost"
printf '#!/bin/bash\nexec /opt/healhost/healhost-fixer job "$@"\n' >"$ROOT/opt/healhost/bin/healhost-job"
chmod +x "$ROOT/opt/healhost/bin/healhost-job"
mkdir -p "$ROOT$8"
cp -aT "$4" "$ROOT$8"
git -C "$ROOT$8" config remote.origin.url "$8/.git"
ln -s "$8" "$ROOT/work/repo"
cp -aT "$5" "$ROOT/work/.healhost/recording"
chown -hR 1000:1000 "$ROOT"/{work,home/heal}

tools=/opt/healhost/bin:/work/.healhost/runner/bin:/home/heal/.local/bin
chroot --userspec=1000:1000 "$ROOT" env -i -C /work/repo HEALHOST_JOB="$HEALHOST_JOB" \
    HOME=/home/heal USER=heal CI=true LANG=C.UTF-8 PIP_BREAK_SYSTEM_PACKAGES=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 PATH="$tools:/usr/local/bin:/usr/sbin:/usr/bin" \
    healhost-job run "$6" "$7"
# As the namespace's first process, this shell takes the job with it if it is killed.
exit
