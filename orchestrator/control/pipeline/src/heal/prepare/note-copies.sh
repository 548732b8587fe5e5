#!/usr/bin/env bash
# Runs after setup. For each project of the checkout that pip installed as a copy, it writes a
# command that installs it again with no network, so that no check tests the layer's copy.
# For each that is installed in place, it prints "editable".
#
# KEEP_TOOLS is empty if setup built with --no-build-isolation, or that command is not wanted.
again=/work/.healhost/reinstall
wheels=/work/.healhost/wheels
requires='import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")'

: >"$again"
{ find "$HOME" /work /tmp \( -name node_modules -o -name .git \) -prune -o -path '*.dist-info/direct_url.json' -print 2>/dev/null || true; } | while read -r record; do
    url=$(sed -nE 's|.*"url": "(file:///work/repo(/[^"]*)?)".*|\1|p' "$record")
    if [[ -z $url ]] || ! grep -q '"dir_info"' "$record" || ! grep -qx pip "${record%/*}/INSTALLER"; then
        continue
    fi
    printf -v project %b "$(sed 's|^file://||; s|%|\\x|g' <<<"$url")"
    python=${record%/lib/python*}/bin/python
    [[ -x $python ]] || python=python3

    # An isolated build fetches its own tools, so they are kept while there is a network.
    tools=(--no-build-isolation)
    { "$python" -c "$requires" <"$project/pyproject.toml" || echo setuptools; echo wheel; } >"$again.txt" 2>/dev/null
    if [[ $KEEP_TOOLS ]] && "$python" -m pip wheel --quiet --wheel-dir "$wheels" --requirement "$again.txt"; then
        tools=(--find-links "$wheels")
    fi
    if ! grep -q '"dir_info": {}' "$record"; then
        echo editable
        continue
    fi

    # setuptools packs whatever is in there, even a module that has been deleted since.
    printf -v forget 'git -C %q clean -qfdx -- "build/lib*"' "$project"
    eval "$forget"

    {
        echo "$forget"
        printf '%q ' "$python" -m pip install --quiet --no-index --no-deps --force-reinstall "${tools[@]}" "$project"
        echo
    } >>"$again"
done
