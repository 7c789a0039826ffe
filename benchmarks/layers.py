"""What each fast path in `cascade_jax.layers` saves: an epoch with its plain form in its place.

python -m benchmarks.layers [hepph | weibo_sized] [--repeats=9] [--only=Top-K]

A path stays only while it saves a tenth of an epoch. Run it on a quiet machine.
"""

import argparse
import contextlib
import functools
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed import our_epoch
from benchmarks.timing import call
from cascade_jax.layers import lanes, pooling, temporal
from cascade_jax.reporting.tables import format_table
from cascade_jax.training import loop, steps


def scanned(params, packed):
    """`run_lanes` as a scan over every step, which JAX can differentiate itself."""
    cell = nn.OptimizedLSTMCell(len(params["hi"]["bias"]), parent=None)

    def step(carry, inputs):
        carry = tuple(jnp.where(inputs[1][:, None], state, 0.0) for state in carry)
        return (cell.apply({"params": params}, carry, inputs[0])[0],) * 2

    zeros = jnp.zeros((packed.continues.shape[1], cell.features))
    return jax.lax.scan(step, (zeros, zeros), (packed.values, packed.continues))[1]


def sorted_top_k(scores, graph, last):
    """`_top_k_mask` by one sort on two keys."""
    leading = jnp.arange(len(scores)) <= last[graph]
    return jnp.zeros_like(leading).at[jnp.lexsort((-scores, graph))].set(leading)


SCAN, LANE_EACH = (temporal, "run_lanes", scanned), (lanes, "one_lane", lambda: False)
PLAIN_FORMS = {
    "Nothing": [],
    "Top-K by integer sorts": [(pooling, "_top_k_mask", sorted_top_k)],
    "One lane for all sequences": [LANE_EACH],
    "The LSTM's backward pass": [SCAN],
    "Both, as with padded arrays": [LANE_EACH, SCAN],
}


def epoch_with(name, replacements):
    """Like `our_epoch`, with its own compiled programs, traced under these replacements."""
    programs = (loop, "train_program", functools.cache(steps.train_program.__wrapped__))

    def replaced(work, *arguments):
        with contextlib.ExitStack() as stack:
            for replacement in (programs, *replacements):
                stack.enter_context(mock.patch.object(*replacement))
            return work(*arguments)

    return functools.partial(replaced, replaced(our_epoch, name, {"train.batch_size": 16}), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="hepph")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--only", default="", help="Part of one path's name.")
    options = parser.parse_args()
    forms = {name: x for name, x in PLAIN_FORMS.items() if options.only in name or not x}
    epochs = [epoch_with(options.config, replacements) for replacements in forms.values()]
    # They take turns, so that all meet the same noise.
    times = np.median([[call(x)[:2] for x in epochs] for _ in range(options.repeats)], axis=0)
    rows = [
        [name, f"{wall:.2f}", f"{cpu:.2f}", f"{1 - times[0, 0] / wall:.0%}"]
        for name, (wall, cpu) in zip(forms, times, strict=True)
    ]
    print(format_table(["Left out", "Seconds", "CPU seconds", "Time that it saves"], rows))


if __name__ == "__main__":
    main()
