#!/bin/bash
# Runs on each TPU worker: makes .venv with the project, jax[tpu], and gcsfs for buckets.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! python3 -m pip --version >/dev/null 2>&1; then
    sudo apt-get -qq update
    # A new machine's automatic upgrades hold the lock for some minutes.
    sudo apt-get -qq -y -o DPkg::Lock::Timeout=600 install python3-pip
fi
# The images' own Python is too old for JAX, and uv fetches a newer one.
python3 -m pip install --quiet --upgrade --target .tools uv
.tools/bin/uv venv --quiet --allow-existing --python 3.15 .venv

packages=(--editable . 'jax[tpu]' gcsfs)
if [[ -e requirements.txt ]]; then
    packages+=(--constraint requirements.txt)
fi
.tools/bin/uv pip install --quiet --python .venv/bin/python "${packages[@]}"
