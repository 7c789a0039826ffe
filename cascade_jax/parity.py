"""Compares the JAX model with its PyTorch twin, layer by layer. Exits with 1 on a mismatch.

python -m cascade_jax.parity --config=hepph [--state_dict=twin.pt] [--seeds=5]
"""

import atexit
import gc
import importlib.util
import os
from typing import Any

from cascade_jax import _cli
from cascade_jax.errors import UserError
lazy from cascade_jax import runtime, settings
lazy from cascade_jax.data.dataset import load_dataset
lazy from cascade_jax.reference import compare, full_runs
lazy from cascade_jax.reporting.tables import format_table


def main(options: Any, command: _cli.Command) -> int:
    """Prints the table of differences."""
    config = settings.resolved(command.config())
    if not all(map(importlib.util.find_spec, ["torch", "torch_geometric"])):
        raise UserError("parity needs PyTorch and PyG: pip install torch torch_geometric")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Leave PyTorch some GPU.
    atexit.unregister(gc.freeze)  # Triton reports what is never collected as a leak.
    runtime.configure()
    found = compare.compare(config, load_dataset(config), state_dict=options.state_dict)
    if options.seeds:
        found.append(full_runs.compare_full_runs(config, options.seeds))
    rows = [
        [d.name, f"{d.value:.1e}", f"{d.limit:.1e}", "ok" if d.passed else "FAIL"] for d in found
    ]
    print("\n" + format_table(["JAX against PyTorch", "Difference", "Limit", ""], rows))
    return 0 if all(difference.passed for difference in found) else 1


if __name__ == "__main__":
    command = _cli.Command(__doc__, takes_config=True)
    command.define("state_dict", "", "Compare at the weights in this torch.save file.")
    command.define("seeds", None, "Also train both to the end, this many times.", 2)
    command.run(lambda options: main(options, command))
