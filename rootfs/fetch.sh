#!/usr/bin/env bash
# Fetches the add-on NAME with the host's own npm, pip or conda channel, and runs none of its code.
#
# `healhost image build` embeds this script, and runs it in an empty directory with the caller's
# environment, which holds the registries' addresses and credentials. All that it keeps is checked
# against a hash, so those cannot reach the image. It leaves, for build.sh:
#
#   files/     becomes /opt/NAME
#   bin/       goes into /usr/local/bin
#   packages   names and versions
#   finish     optional: a script to run inside the image
#
#   fetch.sh NAME npm PACKAGE VERSION INTEGRITY PROGRAM
#   fetch.sh NAME conda URL SHA256 PROGRAM
#   fetch.sh NAME wheels PYTHON_VERSION PROGRAM MODULE:FUNCTION LOCK
set -euo pipefail
umask 022

readonly NAME=$1
export TMPDIR=$PWD/tmp
mkdir files bin tmp

die() {
    echo "E: $1"
    exit 1
}

# Runs a registry's client. If it fails, its first errors are the reason.
client() {
    "$@" >tmp/log 2>&1 && return
    die "$1 cannot fetch $NAME: $({ grep -iE 'err(or|!)' tmp/log || tail -n 1 tmp/log; } | head -n 3 | tr '\n' ' ')"
}

fetch_npm() {
    local package=$1 version=$2 integrity=$3 program=$4 pinned found
    client npm pack --ignore-scripts --no-update-notifier --cache tmp/cache --pack-destination tmp \
        "$package@$version"
    pinned=$(base64 -d <<<"${integrity#sha512-}" | od -An -v -tx1 | tr -d ' \n')
    found=$(cat tmp/*.tgz | sha512sum)
    [[ $found == "$pinned  -" ]] || die "$package $version does not match the SHA-512 in its recipe"
    tar -xf tmp/*.tgz -C files --strip-components=1 --no-same-owner --no-same-permissions
    [[ -x files/$program ]] || die "$package $version has no program $program"
    ln -s "/opt/$NAME/$program" bin/
    echo "npm:$package $version" >packages
}

fetch_conda() {
    local url=$1 sha256=$2 program=$3 package version
    IFS=- read -r package version _ <<<"${url##*/}"
    client curl --fail --silent --show-error --location --retry 3 --output tmp/package "$url"
    [[ $(sha256sum <tmp/package) == "$sha256  -" ]] || die "$package $version does not match the SHA-256 in its recipe"
    unzip -p tmp/package 'pkg-*' | tar -x --zstd -C files --no-same-owner --no-same-permissions "$program"
    ln -s "/opt/$NAME/$program" bin/
    echo "conda:$package $version" >packages
}

fetch_wheels() {
    local python=$1 program=$2 module=${3%:*} function=${3#*:} lock=$4
    # The wheels are for the image's Python and glibc, whatever the host has.
    local choice=(--requirement tmp/lock --require-hashes --no-deps --only-binary :all: --no-cache-dir
        --implementation cp --python-version "$python"
        --platform=manylinux_2_{36..17}_x86_64 --platform=manylinux2014_x86_64)
    echo "$lock" >tmp/lock
    client pip3 download "${choice[@]}" --no-input --dest tmp/wheels
    PIP_CONFIG_FILE=/dev/null client pip3 --isolated install "${choice[@]}" --no-compile \
        --disable-pip-version-check --no-index --find-links tmp/wheels --target files
    # These launchers name the host's Python.
    rm -rf files/bin
    # -I and -S keep the repository's packages out, and no variable carries these ones to it.
    cat >"bin/$program" <<END
#!/usr/bin/python$python -IS
import sys
sys.path.append("/opt/$NAME")
from $module import $function
sys.exit($function())
END
    chmod +x "bin/$program"
    echo "python$python -IS -m compileall -q /opt/$NAME" >finish
    sed -nE 's/^([^#=]+)==([^ ]+).*/pypi:\1 \2/p' tmp/lock >packages
}

echo "I: fetching $NAME..."
"fetch_$2" "${@:3}"
rm -rf tmp
