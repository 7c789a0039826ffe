#!/bin/bash
# Runs on each TPU worker: makes .venv with the project, jax[tpu], and gcsfs for buckets.
set -euo pipefail
cd "$(dirname "$0")/.."

# LightGBM needs libgomp.
if ! python3 -c 'import ctypes, pip; ctypes.CDLL("libgomp.so.1")' 2>/dev/null; then
    # A new machine's automatic upgrades hold the locks for some minutes. `install` can wait for
    # its own, but `update` cannot.
    for _ in {1..60}; do
        sudo apt-get -qq update && break
        sleep 10
    done
    sudo apt-get -qq -y -o DPkg::Lock::Timeout=600 install python3-pip libgomp1
fi
# The images' own Python is too old for JAX, and uv fetches a newer one.
python3 -m pip install --quiet --upgrade --target .tools uv
.tools/bin/uv venv --quiet --allow-existing --python 3.15 .venv
.tools/bin/uv pip install --quiet --python .venv/bin/python --constraint requirements.txt \
    --editable . 'jax[tpu]' gcsfs
