"""Trains a model and scores it. Run the same command again to resume.

python -m cascade_jax.train --config=events --workdir=runs/mine \\
    --config.data.path=events.csv --config.data.window=1h --config.data.horizon=24h
python -m cascade_jax.train --config=views --workdir=runs/views --config.data.path=daily.csv
python -m cascade_jax.train --config=hepph [--config.seed=1]
"""

import contextlib
import logging
import pathlib
from typing import Any

from cascade_jax import _cli
from cascade_jax.errors import UserError
lazy from cascade_jax import runtime, settings
lazy from cascade_jax.data.scale.engine import Engine
lazy from cascade_jax.data.tabular.tables import MissingColumn
lazy from cascade_jax.pipeline import experiment, sweep
lazy from cascade_jax.reporting import tables
lazy from cascade_jax.storage.workdir import Workdir
lazy from cascade_jax.training import hosts
lazy from cascade_jax.training.preemption import Stop

_HINTS = {
    "cascades": "This model is for events; daily views take --config=views and its models.",
    "daily": "This model is for daily series; events take --config=events and its models.",
}


def main(options: Any, command: _cli.Command) -> None:
    """Trains as the flags say."""
    stated = command.config()
    workdir = options.workdir or f"runs/{pathlib.Path(options.config).stem}"
    if not options.sweep:
        config = settings.resolved(stated)
        Workdir(workdir).check_owner(config)
        if not config.data.name:
            _cli.require_files(config.data.path, config.data.items, config.data.tweets)

    runtime.configure()
    engine = Engine(options.scheduler, options.scratch)
    stop, logger = Stop(), logging.getLogger("cascade_jax")
    # A host that left alone would crash the others, so it waits until all can stop together.
    with stop.on_signals() if options.coordinator else contextlib.nullcontext():
        if options.coordinator:
            hosts.join(options.coordinator, options.num_processes, options.process_id)
        if options.sweep:
            table = tables.sweep_table(
                sweep.train_all(stated, options.sweep, workdir, command.overrides, engine=engine)
            )
        else:
            try:
                table = tables.score_table(
                    experiment.train(config, workdir, engine=engine, stop=stop)
                )
            except MissingColumn as error:
                raise UserError(f"{error} {_HINTS[config.model.kind]}") from None
    logger.info(f"\n{table}\nResults are in {workdir}.")


if __name__ == "__main__":
    command = _cli.Command(__doc__, takes_config=True)
    command.define("workdir", "", "A folder or bucket for the results. Default: runs/CONFIG.")
    command.define(
        "sweep", [], "FIELD=A,B,C trains a run for each value, together. May be repeated."
    )
    command.define(
        "coordinator", "", "For several hosts: HOST:PORT of process 0, or auto on TPU or Slurm."
    )
    command.define("num_processes", None, "With --coordinator=HOST:PORT.", 1)
    command.define("process_id", None, "With --coordinator=HOST:PORT; from 0.", 0)
    command.define_scale_flags()
    command.run(lambda options: main(options, command))
