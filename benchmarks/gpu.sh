#!/usr/bin/env bash
# Parity and the speed benchmark on an NVIDIA GPU, from a checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
python3.15 -m venv runs/gpu-venv
. runs/gpu-venv/bin/activate
pip install --quiet --constraint requirements.txt --editable ".[parity]" "jax[cuda13]"
python -c "import jax, torch; assert jax.default_backend() == 'gpu' and torch.cuda.is_available()"
python -m cascade_jax.parity --config=configs/hepph.py
python -m benchmarks.speed epoch large_batch weibo predict
