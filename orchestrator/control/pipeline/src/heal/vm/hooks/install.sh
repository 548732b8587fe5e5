#!/bin/bash
# Puts the hooks in $1 where their runners find them, and prints what `go env -w` gave GOFLAGS.
# A hook that cannot be installed only leaves its runner's passes unnamed.
set +e
shopt -s nullglob dotglob

# Unlike PYTHONPATH, a .pth file outlasts the check's own variables and tox's filter, and hides no
# sitecustomize. The system's Pythons read the user's directory, and each environment its own.
sites=()
for library in /usr/{,local/}lib/python3.*; do
    sites+=(~/.local/lib/"${library##*/}"/site-packages)
done
IFS=: read -ra programs <<<"$PATH"
for prefix in "${programs[@]%/bin}" * */.venv */venv {.tox,.nox,*/.tox,/tmp,/opt,/work}/* \
    ~/{*,.*envs/*,*/envs/*,.pyenv/versions/*,.cache/*/virtualenvs/*} \
    ~/.local/share/{virtualenvs/*,*/venvs/*,uv/*/*,hatch/env/virtual/*/*/*}; do
    sites+=("$prefix"/lib/python3*/site-packages)
done
# Each process costs more than the shell's own commands do.
IFS= read -rd '' hook <"$1/healhost_hook.py"
for site in "${sites[@]}"; do
    [[ -e $site/healhost_hook.pth ]] && continue
    [[ -d $site ]] || mkdir -p "$site"
    printf %s "$hook" >"$site/healhost_hook.py" && echo 'import healhost_hook' >"$site/healhost_hook.pth"
done

# A CI job makes its environments later. Each imports this file of the Python that it is made from,
# and only there does that belong to the check's user.
for library in /opt/hostedtoolcache/Python/*/x64/lib/python3.* /usr/lib/python3.*; do
    [[ -w $library && ! -e $library/healhost_hook.py ]] &&
        printf %s "$hook" >"$library/healhost_hook.py" &&
        echo 'import healhost_hook' >>"$library/sitecustomize.py"
done

type -P cargo >/dev/null && install -D "$1/cargo" "$1/bin/cargo"

settings=${GOENV:-${XDG_CONFIG_HOME:-$HOME/.config}/go/env}
[[ -f $settings ]] && sed -n 's/^GOFLAGS=//p' "$settings"
exit 0
