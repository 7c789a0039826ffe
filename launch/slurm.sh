#!/bin/bash
# Trains on a Slurm cluster's GPUs, and requeues itself until the run is done. From the checkout:
#
#   sbatch [--nodes=2 --ntasks-per-node=4 --gpus-per-node=4] launch/slurm.sh --config=configs/hepph.py
#
# Ask for one task for each GPU. PYTHON names an interpreter that has jax[cuda].
#
#SBATCH --job-name=cascade-jax
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

if ((${SLURM_NTASKS:-1} > 1)); then
    set -- "$@" --coordinator=auto
fi
# JAX and NCCL expect each task to see all of its node's GPUs, even under --gpus-per-task.
srun --gpu-bind=none "${PYTHON:-.venv/bin/python}" -u -m cascade_jax.train "$@"
status=$?

# The SIGTERM before the time limit reaches only the tasks, which save and exit with 143.
# The one from scancel ends this script too, so a cancelled job stays cancelled.
if ((status == 143)); then
    if ((${SLURM_RESTART_COUNT:-0} < ${MAX_RESTARTS:-20})); then
        scontrol requeue "$SLURM_JOB_ID" && exit 0
    fi
    echo "The run is unfinished and was not requeued. Submit the same command to resume." >&2
fi
exit "$status"
