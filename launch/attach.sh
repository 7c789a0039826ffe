#!/bin/bash
# Runs on each TPU worker: starts training with these flags unless it was started before, follows
# its log, and exits with its status. gcloud repeats a command whose connection dropped, which must
# neither end the run nor start a second one in the same workdir.
set -u
cd "$(dirname "$0")/.." || exit
export CASCADE_JAX_DATA=$PWD/data

lines=20
exec 9>train.lock  # Held for as long as training lives.
if flock --nonblock 9 && [[ ! -e train.log ]]; then
    lines=+1
    : >train.log
    (
        trap '' HUP
        .venv/bin/python -u -m cascade_jax.train "$@"
        echo $? >train.status
    ) </dev/null >>train.log 2>&1 &
fi
exec 9>&-

flock train.lock true &
tail --lines="$lines" --follow --sleep-interval=0.1 --pid=$! train.log || exit
# No status means that the machine went down under the run, which counts as a preemption.
exit "$(cat train.status 2>/dev/null || echo 143)"
