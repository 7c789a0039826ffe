"""Trains a model and scores it. Run the same command again to resume.

python -m cascade_jax.train --config=configs/hepph.py [--config.seed=1] [--workdir=runs/hepph]
"""

import logging
import pathlib
from typing import Any

from absl import flags

from cascade_jax import cli


def main(options: Any, command: cli.Command) -> None:
    """Trains as the flags say."""
    config = command.config()
    workdir = options.workdir or f"runs/{pathlib.Path(options.config).stem}"

    from cascade_jax import runtime

    runtime.configure()
    if options.coordinator:
        runtime.join_cluster(options.coordinator, options.num_processes, options.process_id)

    from cascade_jax import experiment, sweep
    from cascade_jax.evaluation import tables

    logger = logging.getLogger("cascade_jax")
    if options.sweep:
        logger.info("\n" + tables.sweep_table(sweep.train_all(config, options.sweep, workdir)))
    else:
        logger.info("\n" + tables.score_table(experiment.train(config, workdir)))
    logger.info(f"Results are in {workdir}.")


if __name__ == "__main__":
    command = cli.Command(__doc__, takes_config=True)
    own: dict[str, Any] = {"flag_values": command.flags}
    flags.DEFINE_string("workdir", "", "Folder or bucket path; runs/CONFIG by default.", **own)
    flags.DEFINE_multi_string(
        "sweep", [], "FIELD=A,B,C trains a run for each value, together. May be repeated.", **own
    )
    flags.DEFINE_string(
        "coordinator",
        "",
        "For several hosts: HOST:PORT of process 0, or auto on TPU or Slurm.",
        **own,
    )
    flags.DEFINE_integer("num_processes", None, "With --coordinator=HOST:PORT.", 1, **own)
    flags.DEFINE_integer("process_id", None, "With --coordinator=HOST:PORT; from 0.", 0, **own)
    command.run(lambda options: main(options, command))
