#!/bin/sh
# install.sh VENV [EXTRA]: bring an environment up to date with the checkout, from wheels alone.
# It holds the built wheel, not the checkout, so tests see what users get.
set -eu
venv=$1 extra=${2:-}
stamp=$venv/installed${extra:+-$extra}
# Standard input and output belong to Tiller, which may be run in a pipe.
exec </dev/null >&2

# Prints nothing for a Python that will do, and otherwise why not. Any Python can parse it.
objection() {
    "$1" -E -c '
import platform, sys, sysconfig
host = sysconfig.get_config_var("HOST_GNU_TYPE") or ""
newest = 13 if "aarch64" in host and "musl" in host else 15  # see tree-sitter in pyproject.toml
if not (3, 11) <= sys.version_info[:2] <= (3, newest):
    print("is %s, not 3.11 to 3.%d" % (platform.python_version(), newest))
elif platform.python_implementation() != "CPython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    print("is not the standard build of CPython")
else:
    import importlib.util
    if not importlib.util.find_spec("ensurepip"):
        print("cannot make environments: install python3.%d-venv" % sys.version_info[1])
' 2>/dev/null || echo "does not run"
}

origin() {
    "$1" -E -c 'import os, sys; print(os.path.realpath(sys.base_prefix), sys.version_info[:2])'
}

# pyenv and its like build without optimisations, and Tiller then takes a third longer to start.
# Debian optimises its own, but records the flags of another build.
optimised() {
    "$1" -E -c '
import sys, sysconfig
flags = sysconfig.get_config_var("CONFIG_ARGS") or ""
sys.exit(sys.base_prefix != "/usr" and "--enable-optimizations" not in flags)
'
}

find_python() {
    refused= slow=
    # Installers leave some Pythons off the PATH: Homebrew, python.org, pyenv and uv.
    for python in python3 python3.14 python3.13 python3.12 python3.11 python3.15 python \
        /usr/bin/python3.1[1-5] \
        /opt/homebrew/bin/python3.1[1-5] /usr/local/bin/python3.1[1-5] \
        /Library/Frameworks/Python.framework/Versions/3.1[1-5]/bin/python3 \
        "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[1-5]*/bin/python3 \
        "$HOME"/.local/share/uv/python/cpython-3.1[1-5]*/bin/python3; do
        command -v "$python" >/dev/null || continue
        why=$(objection "$python")
        if [ -n "$why" ]; then
            refused="$refused
  $python $why."
        elif optimised "$python"; then
            return 0
        else
            slow=${slow:-$python}
        fi
    done
    python=$slow
    [ -z "$python" ] || return 0
    echo "Tiller needs Python 3.11 to 3.15, and found none that will do.$refused"
    echo "Install one, for example with \`brew install python@3.13\` or \`uv python install 3.13\`,"
    echo "and run make again. Or name one: make run PYTHON=/path/to/python3"
    exit 1
}

# An environment is made anew if it is half made, has moved, or has the wrong Python.
usable() {
    [ "$(cat "$venv/made-in" 2>/dev/null)" = "$(pwd -P)" ] || return 1
    [ -z "$(objection "$venv/bin/python")" ] || return 1
    [ -z "$python" ] || [ "$(origin "$python")" = "$(origin "$venv/bin/python")" ]
}

unchanged() {
    [ -f "$stamp" ] && [ -z "$(find "$@" -name __pycache__ -prune -o -newer "$stamp" -print)" ]
}

python=${PYTHON:-}
if [ -n "$python" ] && why=$(objection "$python") && [ -n "$why" ]; then
    echo "PYTHON=$python $why. Name another, or leave PYTHON unset and make will look for one."
    exit 1
fi
if ! usable; then
    [ -n "$python" ] || find_python
    echo "Making $venv with $("$python" -V) ..."
    "$python" -m venv --clear "$venv"
    pwd -P >"$venv/made-in"
fi

quiet=
if unchanged pyproject.toml constraints.txt scripts/dependencies.py; then
    unchanged engine tui themes tiller_launcher.py && exit
    quiet=--quiet # nothing to download
fi
echo "Installing Tiller into $venv ..."
rm -f "$stamp"
if ! "$venv/bin/python" -m pip install $quiet --disable-pip-version-check --only-binary :all: \
    -c constraints.txt ".${extra:+[$extra]}"; then
    echo "Tiller is not installed: pip says why above. Running make again goes on from here."
    echo "If it found no distribution, this system may be older than the README's Platforms."
    exit 1
fi
touch "$stamp"
