# Sourced with a list of extras: makes .venv, installs the project in it, and puts it on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
installed=$venv/installed-$1
if [ ! "$installed" -nt "$root/pyproject.toml" ]; then
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/pip" install --quiet --editable "$root[$1]" >&2
    "$venv/bin/python" -m compileall -q "$root"/{mcore,kernels,launcher} >&2
    touch "$installed"
fi
PATH=$venv/bin:$PATH
