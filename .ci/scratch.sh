# shellcheck shell=bash
# Sourced from the checkout's root. It gives a folder, $scratch, that goes when the script ends, and uv.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python=$("${PYTHON:-python3}" -c 'import os, sys; print(os.path.realpath(sys.executable))')
"$python" -m venv "$scratch/tools"
"$scratch/tools/bin/pip" install --quiet --disable-pip-version-check --constraint constraints.txt uv
uv() { "$scratch/tools/bin/uv" --quiet --no-python-downloads "$@"; }

# With the checkout on the path, the checks would pass whatever was installed.
unset PYTHONPATH
export AWS_EC2_METADATA_DISABLED=true
