"""Rebuilds the packaged model from simulations alone, in about 20 minutes.

python -m cascade_jax.pretrain --output=cascade_jax/models/pretrained/weights.npz
"""

import logging
from typing import Any

from cascade_jax import _cli
lazy from cascade_jax import _files
lazy from cascade_jax.models.pretrained import training
lazy from cascade_jax.models.pretrained.model import Packaged
lazy from cascade_jax.reporting import outputs


def main(options: Any) -> None:
    """Trains as the flags say."""
    outputs.check_output(options.output, suffixes=[".npz"])
    packaged = Packaged(*training.train(options.seed, options.domains, options.steps))
    with _files.writing(options.output) as temporary, temporary.open("wb") as file:
        packaged.write(file)
    logging.getLogger("cascade_jax").info(f"Wrote {options.output}.")


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("output", "The .npz file to write.")
    command.define("seed", 0, "Decides the simulations and the initial weights.", 0)
    command.define("domains", 6000, "How many to simulate; each takes 0.2 MB.", 1, 100_000)
    command.define("steps", 12000, "Of training.", 1)
    command.run(main)
