"""DeepHawkes (Cao et al., 2017): a GRU reads each event's path, and a learned decay sums them."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.config.models import DeepHawkesConfig
from cascade_jax.data.events import NO_PARENT, Cascades
from cascade_jax.models import vocabulary
from cascade_jax.models.baselines.layers import SMALL, Gru, GruCell, Head, age_bins
from cascade_jax.models.features.prefixes import RunningTotals
from cascade_jax.models.neural import NeuralModel, NodeExamples, Regressor
from cascade_jax.training.batching import Packing

_BLOCK = 64  # Nodes that take their step together.


class Forest(NamedTuple):
    """A batch's trees, with nodes in order of depth and padding last.

    Attributes:
        parent: [max_nodes] position, or NO_PARENT.
        bounds: [max_nodes + 1] where each block starts, then the number of real nodes, repeated.
            A block has at most _BLOCK nodes, all of one depth.
    """

    parent: Any
    bounds: Any


def _block(table: jax.Array, start: jax.Array) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(table, start, _BLOCK)


def _room_for_a_block(rows: jax.Array, fill: int = 0) -> jax.Array:
    return jnp.pad(rows, [(0, _BLOCK)] + [(0, 0)] * (rows.ndim - 1), constant_values=fill)


def _descend(cell: GruCell, projected: jax.Array, forest: Forest) -> tuple[jax.Array, Any]:
    projected, parent = _room_for_a_block(projected), _room_for_a_block(forest.parent, NO_PARENT)
    blocks = (forest.bounds < forest.bounds[-1]).sum()

    def advance(index: jax.Array, states: jax.Array) -> jax.Array:
        # What this writes past the block's end, later blocks overwrite. It never reaches the last
        # row, which is the zero state that NO_PARENT points to.
        start = forest.bounds[index]
        new = cell.step(_block(projected, start), states[_block(parent, start)])
        return jax.lax.dynamic_update_slice_in_dim(states, new, start, 0)

    states = jax.lax.fori_loop(0, blocks, advance, jnp.zeros((len(parent), len(cell.gates))))
    return states[:-_BLOCK], (cell, projected, parent, forest.bounds, blocks, states)


def _ascend(saved: Any, for_states: jax.Array) -> tuple[GruCell, jax.Array, None]:
    cell, projected, parent, bounds, blocks, states = saved

    def retreat(done: jax.Array, totals: Any) -> Any:
        for_cell, for_projected, for_states = totals
        start, end = bounds[blocks - 1 - done], bounds[blocks - done]
        parents = _block(parent, start)
        _, pull_back = jax.vjp(GruCell.step, cell, _block(projected, start), states[parents])
        inside = (jnp.arange(_BLOCK) < end - start)[:, None]
        to_cell, to_block, to_parents = pull_back(jnp.where(inside, _block(for_states, start), 0))
        to_block += _block(for_projected, start)
        return (
            jax.tree.map(jnp.add, for_cell, to_cell),
            jax.lax.dynamic_update_slice_in_dim(for_projected, to_block, start, 0),
            for_states.at[parents].add(to_parents),
        )

    zeros = jax.tree.map(jnp.zeros_like, (cell, projected))
    totals = jax.lax.fori_loop(0, blocks, retreat, (*zeros, _room_for_a_block(for_states)))
    return totals[0], totals[1][:-_BLOCK], None


@jax.custom_vjp
def path_states(cell: GruCell, projected: jax.Array, forest: Forest) -> jax.Array:
    """[max_nodes, width] the GRU's state after each node's path from its root.

    A path is its parent's and one more user, so each node costs one step. The number of blocks
    depends on the batch, which is why the gradient has a loop of its own.
    """
    return _descend(cell, projected, forest)[0]


path_states.defvjp(_descend, _ascend)


class Inputs(NamedTuple):
    """One batch.

    Attributes:
        node_slot: [max_nodes]; padding nodes are in the one after the last.
        age_bin: [max_nodes].
        kept: [max_nodes, embedding_size] the dropout mask, or None outside training.
        sizes: [slots].
    """

    forest: Forest
    node_slot: Any
    age_bin: Any
    kept: Any
    sizes: Any


class DeepHawkes(Regressor):
    """Sums the paths' states, each weighted by a learnt decay for its last event's age."""

    gru_width: int
    mlp_width: int
    time_bins: int
    dropout: float

    @nn.compact
    def __call__(self, embedded: jax.Array, inputs: Inputs) -> dict[str, jax.Array]:
        """Returns the cascades' "vector" [slots, gru_width] and "output" [slots]."""
        if inputs.kept is not None:
            embedded = jnp.where(inputs.kept, embedded / (1 - self.dropout), 0.0)
        states = path_states(*Gru(self.gru_width, name="gru")(embedded), inputs.forest)
        decay = self.param("decay", SMALL, (self.time_bins,))
        weighted = jnp.take(decay, inputs.age_bin)[:, None] * states
        vector = jax.ops.segment_sum(weighted, inputs.node_slot, len(inputs.sizes))
        return {"vector": vector, "output": Head(self.mlp_width, name="head")(vector)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeepHawkesExamples(NodeExamples):
    """Cascades with a node for each event.

    Attributes:
        back: [events] how many events earlier the parent came; 0 for a root.
        depth: [events] links up to the root.
        age_bin: [events].
        kept: [events, embedding_size], as in `Inputs`.
    """

    back: np.ndarray
    depth: np.ndarray
    age_bin: np.ndarray
    kept: np.ndarray | None = None

    def layout(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Packing:
        """Each batch's nodes in order of depth."""
        batch, target = packing.target // packing.capacity, np.empty_like(packing.target)
        target[np.lexsort([self.depth[node], batch])] = packing.target
        return dataclasses.replace(packing, target=target)

    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Inputs:
        slots, capacity, back = plan.shape[-1], packing.capacity, self.back[node]
        parent = packing.target[np.arange(len(node)) - back] % capacity
        parent = packing.place(np.where(back > 0, parent, NO_PARENT), NO_PARENT, np.int32)
        depth, place = packing.place(self.depth[node], capacity, np.int32), np.arange(capacity)
        level = np.maximum.accumulate(np.where(np.diff(depth, prepend=-1) > 0, place, 0), axis=-1)
        count = packing.sizes.sum(axis=-1, keepdims=True)
        starts = np.sort(np.where((place - level) % _BLOCK == 0, np.minimum(place, count), count))
        return Inputs(
            Forest(parent, np.append(starts, count, axis=-1).astype(np.int32)),
            node_slot=packing.place(packing.repeat(np.arange(slots)), slots, np.int32),
            age_bin=packing.place(self.age_bin[node], 0, np.int32),
            kept=None if self.kept is None else packing.place(self.kept[node], False, bool),
            sizes=packing.sizes.astype(np.int32),
        )


class DeepHawkesModel(NeuralModel):
    """`deephawkes`."""

    section = DeepHawkesConfig

    @property
    def network(self) -> DeepHawkes:
        model = self.config.model
        dropout = model.embedding_dropout
        return DeepHawkes(model.gru_width, model.mlp_width, model.time_bins, dropout)

    def first_embedding(self, random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """From U(0, 1)."""
        return random.random(shape, np.float32)

    def encode(self, cascades: Cascades) -> DeepHawkesExamples:
        events = cascades.events
        return DeepHawkesExamples(
            offsets=events.offsets,
            target=cascades.log2_growth,
            back=np.arange(len(events.age)) - events.parent_indices(),
            depth=RunningTotals(events).depth,
            age_bin=age_bins(cascades, self.config.model.time_bins),
            rows=vocabulary.embedding_rows(events, self.users),
        )

    def perturb(self, train: DeepHawkesExamples, epoch: int) -> DeepHawkesExamples:
        """Gives each event a dropout mask too, whichever batch or device it lands in."""
        random = np.random.default_rng([self.config.seed, epoch, 2])
        model = self.config.model
        kept = np.empty((len(train.depth), model.embedding_size), bool)
        for part in np.array_split(kept, 1 + len(kept) // 10_000):  # To bound the memory.
            part[:] = random.random(part.shape, np.float32) >= model.embedding_dropout
        return dataclasses.replace(super().perturb(train, epoch), kept=kept)
