#!/bin/sh
# Usage: create-venv.sh DIRECTORY
#
# Leaves a virtual environment with pip and a supported Python in DIRECTORY. A usable one is kept as it is.
# $PYTHON names the interpreter. Without it, the newest supported one is used, and uv downloads one if there is none.
set -eu

venv=$1
versions="3.14 3.13 3.12 3.11 3.10" # requires-python in pyproject.toml, newest first
newest=${versions%% *}
oldest=${versions##* }
cause="reidkit needs CPython $oldest to $newest, since ONNX Runtime has no wheels for later versions"

fail() {
    echo "error: $1" >&2
    exit 1
}

# Prints MAJOR.MINOR. Fails for an unsupported interpreter and for one that does not run, such as an inactive pyenv shim.
get_version() {
    "$1" -c "
import sys, sysconfig
version = '%d.%d' % sys.version_info[:2]
has_wheels = sys.implementation.name == 'cpython' and not sysconfig.get_config_var('Py_GIL_DISABLED')
sys.stdout.write(version) if has_wheels and version in '$versions'.split() else sys.exit(1)" 2>/dev/null </dev/null
}

# Debian ships ensurepip in a separate package.
can_create_venv() {
    "$1" -c "import ensurepip, venv" 2>/dev/null </dev/null
}

# Every match on PATH is listed, since a shim that fails can hide an interpreter that works.
list_interpreters() {
    directories=$(printf '%s\n' "$PATH" | tr : '\n')
    for version in $versions; do
        printf '%s\n' "$directories" | sed "s|\$|/python$version|"
        printf '%s\n' "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version"*"/bin/python$version"
    done
    printf '%s\n' "$directories" | sed 's|$|/python3|'
}

find_interpreter() {
    list_interpreters | while IFS= read -r candidate; do
        if [ -x "$candidate" ] && get_version "$candidate" >/dev/null && can_create_venv "$candidate"; then
            printf '%s\n' "$candidate"
            break
        fi
    done
}

# Prints the path of uv. Without one on PATH, any Python 3 installs it into the directory $1.
find_uv() {
    command -v uv && return
    printf '%s\n' "$PATH" | tr : '\n' | while IFS= read -r directory; do
        # Outside the project, so that .python-version does not deactivate a pyenv shim.
        if (cd "$1" && "$directory/python3" -m venv . && bin/python -m pip install --quiet uv) >/dev/null 2>&1 </dev/null; then
            printf '%s\n' "$1/bin/uv"
            break
        elif [ -e "$1/bin/pip" ]; then # pip ran and failed, which another interpreter would not change
            break
        fi
    done
}

is_venv_usable() {
    venv_version=$(get_version "$venv/bin/python") || return 1
    [ "$venv_version" = "${requested_version:-$venv_version}" ] || return 1
    # uv makes environments without pip. A pip that does not run means that the directory has been moved.
    [ -e "$venv/bin/pip" ] || "$venv/bin/python" -m ensurepip --default-pip >/dev/null 2>&1
    "$venv/bin/pip" --version >/dev/null 2>&1
}

if [ -n "${PYTHON:-}" ]; then
    requested_version=$(get_version "$PYTHON") || fail "PYTHON=$PYTHON does not run or is not supported: $cause"
fi
if [ -f "$venv/pyvenv.cfg" ]; then
    is_venv_usable && exit
elif [ -n "$(ls -A "$venv" 2>/dev/null)" ]; then
    fail "$venv exists and is not a virtual environment; remove it, or set VENV to another directory"
fi

if interpreter=${PYTHON:-$(find_interpreter)} && [ -n "$interpreter" ]; then
    can_create_venv "$interpreter" || fail "$interpreter cannot create environments; install python3-venv"
    echo "Creating $venv with $interpreter"
    exec "$interpreter" -m venv --clear "$venv"
fi

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
uv=$(find_uv "$temporary_directory")
if [ -n "$uv" ]; then
    echo "Creating $venv with Python $newest from uv"
    "$uv" venv --quiet --no-project --clear --seed --python "$newest" "$venv" 2>"$temporary_directory/log" && exit
    fail "install Python $newest with its venv module: $cause, and uv failed ($(sed -n '1s/^error: //p' "$temporary_directory/log"))"
fi
fail "install Python $newest with its venv module, or uv: $cause"
