"""Reproduces the tables and figures of Shang et al. (2021) on any cascades.

python -m cascade_jax.reproduce --config=hepph --workdir=runs/paper [--quick]

Run the same command again to resume. Finished runs are kept, also when more are asked for.
"""

import logging
import pathlib
from typing import Any

from absl import flags

from cascade_jax import _cli
lazy from cascade_jax import runtime
lazy from cascade_jax.reproduction import plan, study

_CHOICES = {
    "windows": "As in 3y,5y. By default the paper's for its protocols, else the config's.",
    "seeds": "As in 0,1,2,3,4. By default three, from the config's on.",
    "models": "As in sage_lstm,cascn. By default the paper's seven. "
    "constant and trees are always added.",
    "ratios": "Pooling ratios to sweep, as in 0.5,0.9; empty for none. By default 0.1 to 1.",
}


def main(options: Any, command: _cli.Command) -> None:
    """Reproduces as the flags say."""
    config = command.config()
    workdir = options.workdir or f"runs/{pathlib.Path(options.config).stem}_paper"
    if not config.data.name:
        _cli.require_files(config.data.path, config.data["items"])

    runtime.configure()

    choices = {name: options[name].value for name in _CHOICES}
    runs = plan.Plan.of(config, quick=options.quick, overrides=command.overrides, **choices)
    study.reproduce(runs, workdir)
    logging.getLogger("cascade_jax").info(
        f"Open {workdir}/report.html. The tables are beside it as CSV."
    )


if __name__ == "__main__":
    command = _cli.Command(__doc__, takes_config=True)
    command.define("workdir", "", "A folder or bucket for the results. Default: runs/CONFIG_paper.")
    for name, meaning in _CHOICES.items():
        flags.DEFINE_list(name, None, meaning, flag_values=command.flags)
    command.define("quick", False, "Tries every step, with one epoch on a sample of the cascades.")
    command.run(lambda options: main(options, command))
