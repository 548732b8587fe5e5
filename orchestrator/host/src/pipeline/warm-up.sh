#!/bin/bash
# Warms a VM up, in the directory for the host's files: `template CHECKOUT COMMAND`, or `clone`.
set -e

# What a verify does around its check, in a repository of this script's own.
drill() (
    cd drill
    git checkout --quiet --force --detach new
    git rev-parse 'HEAD^{tree}' >/dev/null
    find . -maxdepth 8 -name .git -prune -o -type f -name '*.xml' -newer file
)

if [[ $1 == clone ]]; then
    drill
    exit
fi

# Setup may have left something under these names, such as a repository with hooks.
rm -rf drill kept
git init --quiet --template= drill
for text in old new; do
    printf 'commit refs/heads/%s\ncommitter healhost <> 0 +0000\ndata 0\n' $text
    printf 'M 644 inline file\ndata 3\n%s\n' $text
done | git -C drill -c fastimport.unpackLimit=0 fast-import --quiet
git -C drill checkout --quiet --detach old
cp -a drill kept
drill
rm -rf drill
mv kept drill

cd /
find "$2" -xdev -name node_modules -prune -o -printf '%s\n' 2>/dev/null | head -n 20000 >/dev/null
eval "$3"
