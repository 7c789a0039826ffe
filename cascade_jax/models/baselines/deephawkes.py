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
from cascade_jax.models.features.prefixes import Prefixes
from cascade_jax.models.neural import NeuralModel, Regressor
from cascade_jax.training.batching import EMPTY, Packing, slot_sizes
from cascade_jax.training.interface import NO_ROW, Batch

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
    """The network."""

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
class DeepHawkesExamples:
    """Cascades as the network reads them: `offsets` [cascades + 1], `sizes` and `target`
    [cascades], `kept` [events, embedding_size], and all else [events]."""

    offsets: np.ndarray
    sizes: np.ndarray
    target: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    age_bin: np.ndarray
    rows: np.ndarray
    kept: np.ndarray | None = None

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]."""
        sizes, slots = slot_sizes(plan, self.sizes), plan.shape[-1]
        packing = Packing.of(sizes, max_nodes)
        event = packing.gather_index(self.offsets[plan])
        depth = packing.place(self.depth[event], max_nodes, np.int32)
        order = np.argsort(depth, axis=-1, kind="stable")

        position = np.argsort(order, axis=-1)
        batch = packing.target - packing.target % max_nodes
        by_depth = dataclasses.replace(packing, target=batch + position.ravel()[packing.target])

        def arrange(values: np.ndarray, fill: int) -> np.ndarray:
            return by_depth.place(values, fill, np.int32)

        depth, node = np.take_along_axis(depth, order, axis=-1), np.arange(max_nodes)
        parent = arrange(self.parent[event] + packing.repeat(packing.first), 0)
        parent = np.take_along_axis(position, parent, axis=-1)
        parent = np.where((depth > 0) & (depth < max_nodes), parent, NO_PARENT)
        level = np.maximum.accumulate(np.where(np.diff(depth, prepend=-1) > 0, node, 0), axis=-1)
        count = sizes.sum(axis=-1, keepdims=True)
        starts = np.sort(np.where((node - level) % _BLOCK == 0, np.minimum(node, count), count))
        inputs = Inputs(
            Forest(parent.astype(np.int32), np.append(starts, count, axis=-1).astype(np.int32)),
            node_slot=arrange(packing.repeat(np.arange(slots)), slots),
            age_bin=arrange(self.age_bin[event], 0),
            kept=None if self.kept is None else by_depth.place(self.kept[event], False, bool),
            sizes=sizes.astype(np.int32),
        )
        return Batch(inputs, arrange(self.rows[event], NO_ROW), self.target[plan], plan != EMPTY)


class DeepHawkesModel(NeuralModel):
    """`deephawkes`."""

    section = DeepHawkesConfig

    @property
    def network(self) -> DeepHawkes:
        """The Flax module."""
        model = self.config.model
        return DeepHawkes(
            model.gru_width, model.mlp_width, model.time_bins, model.embedding_dropout
        )

    def first_embedding(self, random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """From U(0, 1)."""
        return random.random(shape, np.float32)

    def encode(self, cascades: Cascades) -> DeepHawkesExamples:
        """Prepares cascades for the network."""
        events = cascades.events
        return DeepHawkesExamples(
            offsets=events.offsets,
            sizes=events.sizes,
            target=cascades.log2_growth.astype(np.float32),
            parent=events.parent,
            depth=Prefixes(events).depth,
            age_bin=age_bins(cascades, self.config.model.time_bins),
            rows=vocabulary.embedding_rows(events, self.users),
        )

    def perturb(self, train: DeepHawkesExamples, epoch: int) -> DeepHawkesExamples:
        """Gives each event a dropout mask too, whichever batch or device it lands in."""
        random = np.random.default_rng([self.config.seed, epoch, 2])
        model = self.config.model
        kept = np.empty((len(train.rows), model.embedding_size), bool)
        for part in np.array_split(kept, 1 + len(kept) // 10_000):  # The floats stay in the cache.
            part[:] = random.random(part.shape, np.float32) >= model.embedding_dropout
        return dataclasses.replace(super().perturb(train, epoch), kept=kept)
