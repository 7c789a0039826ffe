"""The paper's model and its baselines on the five honest benchmarks.

python -m benchmarks.paper_models --workdir=runs/honest [--data=weibo_ced,aps] [--seeds=0,1,2]

Each data set gets a folder with all that `reproduce` writes, and finished runs are skipped.
"""

import logging

from absl import app, flags

from benchmarks import honest
from cascade_jax import runtime
lazy from cascade_jax.reproduction import plan, study

_WORKDIR = flags.DEFINE_string("workdir", "runs/honest", "Where the runs go.")
_DATA = flags.DEFINE_list("data", list(honest.NAMES), "Data sets.")
_SEEDS = flags.DEFINE_list("seeds", ["0", "1", "2"], "Seeds.")
_RATIOS = flags.DEFINE_list("ratios", ["0.1", "0.5", "0.9", "1"], "Pooling ratios to sweep.")


def main(_: list[str]) -> None:
    runtime.configure()
    logging.getLogger("absl").setLevel(logging.ERROR)
    for name in _DATA.value:
        runs = plan.Plan.of(honest.config_for(name), seeds=_SEEDS.value, ratios=_RATIOS.value)
        study.reproduce(runs, f"{_WORKDIR.value}/{name}")


if __name__ == "__main__":
    app.run(main)
