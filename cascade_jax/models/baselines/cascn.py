"""CasCN (Chen et al., 2019): a graph-convolutional LSTM over a cascade's snapshots.

No snapshot is ever built. Event t adds one entry to the adjacency matrix X, at (parent, t), so it
adds row t of the weights to the parent's row of X W. Cascades of like length share a tile, whose
Laplacian is one block-diagonal matrix and whose loop ends with its longest member.
"""

import dataclasses
import functools
import logging
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import CasCnConfig
from cascade_jax.data.events import Cascades
from cascade_jax.data.ragged import ranges
from cascade_jax.models.baselines.laplacian import Rows, laplacian_rows
from cascade_jax.models.baselines.layers import SMALL, Head, age_bins
from cascade_jax.models.neural import NeuralModel, NodeExamples, Regressor
from cascade_jax.training.batching import Packing, slot_sizes

_STRETCH = 10  # Steps that are skipped together, or recomputed together for the gradient.
_NO_EVENT = -1

logger = logging.getLogger("cascade_jax")


class Inputs(NamedTuple):
    """One batch.

    Attributes:
        tiles: Fields [tiles, max_nodes]. `cascade` is the slot, or for padding one past the last.
        events: [slots, 2, steps] for each event, the `number` of its parent's row, and its bin of
            age. Both are _NO_EVENT after the last.
    """

    tiles: Rows
    events: Any


def _read_tile(
    rows: Rows, parents: jax.Array, decays: jax.Array, weights: tuple[jax.Array, ...]
) -> jax.Array:
    """[rows, width] each row's states, summed over the steps with their decays.

    Args:
        parents: [steps, rows] for each row, the parent of its cascade's event at each step.
        decays: [steps, rows] that event's weight.
        weights: For snapshots [steps, 2, 4 width], for states [2, width, 4 width], and the bias.
    """
    for_snapshots, for_states, bias = weights
    laplacian = rows.laplacian()
    is_parent = (parents == rows.number[None]).astype(jnp.float32)
    reach = jnp.stack([is_parent, is_parent @ laplacian.T], axis=2)  # In X W₀, and in L X W₁.

    def step(carry: Any, event: Any) -> tuple[Any, None]:
        drive, hidden, cell, total = carry
        reach, added, decay = event
        drive += reach @ added
        from_states = hidden @ for_states[0] + (laplacian @ hidden) @ for_states[1]
        enter, forget, leave, candidate = jnp.split(drive + from_states, 4, axis=1)
        cell = nn.sigmoid(forget) * cell + nn.sigmoid(enter) * jnp.tanh(candidate)
        hidden = nn.sigmoid(leave) * jnp.tanh(cell)
        return (drive, hidden, cell, total + decay[:, None] * hidden), None

    @jax.checkpoint
    def stretch(carry: Any, part: Any) -> tuple[Any, None]:
        events, needed = part
        return jax.lax.cond(
            needed, lambda: jax.lax.scan(step, carry, events), lambda: (carry, None)
        )

    events, is_event = jax.tree.map(
        lambda array: array.reshape(-1, _STRETCH, *array.shape[1:]),
        ((reach, for_snapshots, decays), parents != _NO_EVENT),
    )
    zeros = jnp.zeros((len(laplacian), for_states.shape[1]))
    start = (jnp.broadcast_to(bias, (len(zeros), len(bias))), zeros, zeros, zeros)
    return jax.lax.scan(stretch, start, (events, is_event.any(axis=(1, 2))))[0][-1]


class CasCn(Regressor):
    """The network. Its convolutions have two Chebyshev terms, Z W₀ + L Z W₁."""

    max_nodes: int
    lstm_width: int
    mlp_width: int
    time_bins: int

    @nn.compact
    def __call__(self, embedded: None, inputs: Inputs) -> dict[str, jax.Array]:
        """Returns the cascades' "vector" [slots, lstm_width] and "output" [slots]."""
        event_parent, event_bin = jnp.unstack(inputs.events, axis=1)
        width, (slots, steps) = self.lstm_width, event_bin.shape
        init = functools.partial(jax.random.uniform, minval=-0.1, maxval=0.1)
        for_snapshots = self.param("snapshots", init, (self.max_nodes, 2, 4 * width))
        weights = (
            jnp.pad(for_snapshots, [(0, steps - self.max_nodes), (0, 0), (0, 0)]),
            self.param("states", init, (2, width, 4 * width)),
            self.param("bias", nn.initializers.zeros, (4 * width,)),
        )
        decay = self.param("decay", SMALL, (self.time_bins,))
        decays = jax.nn.one_hot(event_bin, self.time_bins) @ decay

        def read(rows: Rows) -> jax.Array:
            parents = event_parent.at[rows.cascade].get(mode="fill", fill_value=_NO_EVENT)
            own = decays.at[rows.cascade].get(mode="fill", fill_value=0)
            return rows.count[:, None] * _read_tile(rows, parents.T, own.T, weights)

        totals = jax.lax.map(read, inputs.tiles).reshape(-1, width)
        vector = jax.ops.segment_sum(totals, inputs.tiles.cascade.ravel(), slots)
        return {"vector": vector, "output": Head(self.mlp_width, name="head")(vector)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CasCnExamples(NodeExamples):
    """Cascades whose nodes are the rows of their Laplacians.

    Attributes:
        laplacians: Those rows, end to end.
        lengths: [cascades] events that are read.
        events: [cascades, 2, steps], as in `Inputs`.
        tile_rows: No cascade has more rows than this.
    """

    laplacians: Rows
    lengths: np.ndarray
    events: np.ndarray
    tile_rows: int

    def layout(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Packing:
        """In tiles, of which any two in a row hold more than one's worth."""
        slots, sizes = plan.shape[-1], packing.sizes
        capacity = min(2 * packing.capacity // self.tile_rows + 1, slots) * self.tile_rows
        first = _tile(sizes, slot_sizes(plan, self.lengths), self.tile_rows)
        target = ranges(np.arange(plan.size) // slots * capacity + first.ravel(), sizes.ravel())
        return Packing(sizes, first, capacity, target)

    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Inputs:
        def place(values: np.ndarray, fill: float) -> np.ndarray:
            placed = packing.place(values, fill, np.int32 if isinstance(fill, int) else np.float32)
            return placed.reshape(*plan.shape[:-1], -1, self.tile_rows)

        slots, rows = plan.shape[-1], Rows(*(column[node] for column in self.laplacians))
        rows = rows._replace(cascade=packing.repeat(np.arange(slots)))
        padding = Rows(slots, 0, 0, count=0.0, link=0.0, spread=0.0, root_phi=1.0, gain=1.0)
        return Inputs(Rows(*map(place, rows, padding, strict=True)), self.events[plan])


def _tile(sizes: np.ndarray, lengths: np.ndarray, tile_rows: int) -> np.ndarray:
    """[..., slots] first rows: longest cascades first, and none across the end of a tile."""
    first, end = np.zeros_like(sizes), np.zeros_like(sizes[..., :1])
    for slot in np.split(np.argsort(-lengths, axis=-1, kind="stable"), sizes.shape[-1], axis=-1):
        size, room = np.take_along_axis(sizes, slot, axis=-1), -end % tile_rows
        start = np.where(size > room, end + room, end)
        np.put_along_axis(first, slot, start, axis=-1)
        end = start + size
    return first


class CasCnModel(NeuralModel):
    """`cascn`."""

    section = CasCnConfig

    @property
    def network(self) -> CasCn:
        model = self.config.model
        return CasCn(model.max_nodes, model.lstm_width, model.mlp_width, model.time_bins)

    @classmethod
    def initial(cls, config: Config, train: Cascades) -> Self:
        """Starts at the mean label.

        From 0, the quickest way there is through the sum over all nodes and steps. On large
        cascades, training then takes ten epochs to undo that, and ends no better than a constant.
        """
        model = super().initial(config, train)
        model.weights.params["head"]["Dense_2"]["bias"][:] = train.log2_growth.mean()
        return model

    def encode(self, cascades: Cascades) -> CasCnExamples:
        """Prepares each cascade's earliest `model.max_nodes` events for the network."""
        model, count = self.config.model, len(cascades)
        lengths = np.minimum(cascades.observed, model.max_nodes)
        if (cut := np.count_nonzero(cascades.observed > lengths)) and self.weights.params:
            logger.info(
                f"CasCN reads only the first {model.max_nodes} events (model.max_nodes) of "
                f"{cut:,} of these {count:,} cascades."
            )
        events = cascades.events.take(np.arange(count), lengths)
        rows, offsets, event_parent = laplacian_rows(events)
        steps = model.max_nodes + -model.max_nodes % _STRETCH
        bins = age_bins(dataclasses.replace(cascades, events=events), model.time_bins)
        by_step = np.full((count, 2, steps), _NO_EVENT, np.int16)
        by_step[events.row, :, events.position] = np.column_stack([event_parent, bins])
        return CasCnExamples(
            laplacians=rows,
            offsets=offsets,
            lengths=lengths,
            events=by_step,
            target=cascades.log2_growth,
            tile_rows=model.max_nodes,
        )
