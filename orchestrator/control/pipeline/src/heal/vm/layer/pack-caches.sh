#!/bin/bash
# Prints an archive of the build caches that a job has left. It starts in the checkout.
#
# A cache is taken only if nothing in it can stand in for a patched source, or for a test's result.
shopt -s nullglob

# Cargo judges sources by their times, so only what it built from a registry's crates is kept.
cargo_dependencies() {
    local -A is_downloaded is_kept
    local registry=~/.cargo/registry crate unit file hash
    for crate in "$registry"/src/*/*; do
        [[ ${crate##*/} =~ ^(.+)-[0-9]+\.[0-9]+\.[0-9]+ ]] && is_downloaded[${BASH_REMATCH[1]}]=1
    done
    # The project may also depend on a release of one of its own crates.
    while read -r crate; do
        is_downloaded[$crate]=
    done < <(git grep -hP '^\s*name\s*=' -- '*Cargo.toml' | sed -nE "s/.*[\"']([[:alnum:]_-]+)[\"'].*/\1/p")
    for unit in "$1"/{*,*/*}/.fingerprint/*; do
        crate=${unit##*/}
        [[ ${is_downloaded[${crate%-*}]} ]] && is_kept[${unit##*-}]=1
    done
    for file in "$1"/{*,*/*}/{.fingerprint,build,deps}/*-*; do
        hash=${file##*-}
        [[ ${is_kept[${hash%%.*}]} ]] && printf '%s\0' "$file"
    done
    printf '%s\0' "$1/CACHEDIR.TAG"
}

list() {
    local directory
    for directory in ~/.cargo/{registry,git} ~/go/pkg/mod; do
        [[ -d $directory ]] && printf '%s\0' "$directory"
    done
    # Go judges by content, but does not see the C headers of other directories.
    if [[ -d ~/.cache/go-build ]] && ! git grep -q '^[^/]*"C"' -- '*.go'; then
        # This file has it forget the results of tests.
        date +%s%N >~/.cache/go-build/testexpire.txt
        printf '%s\0' ~/.cache/go-build
    fi
    git ls-files -z --others --ignored --exclude-standard --directory |
        while IFS= read -rd '' directory; do
            if [[ -f $directory/.rustc_info.json && -f $directory/CACHEDIR.TAG ]]; then
                cargo_dependencies "$PWD/${directory%/}"
            fi
        done
}

list | sed -z 's|^/||' |
    tar -c --format=posix -C / --no-recursion "${HOME#/}" "${PWD#/}" --recursion --null -T -
