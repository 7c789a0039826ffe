"""DeepCas (Li et al., 2017): a bidirectional GRU reads random walks, and attention sums them."""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from cascade_jax.config import Config
from cascade_jax.config.models import DeepCasConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.models import vocabulary
from cascade_jax.models.baselines import skipgram
from cascade_jax.models.baselines.layers import SMALL, Gru, Head
from cascade_jax.models.baselines.walks import BLOCKS, PAD, UserGraph, Walks, distinct_walks
from cascade_jax.models.neural import NeuralModel, NodeExamples, Regressor
from cascade_jax.training import loop
from cascade_jax.training.batching import Packing, slot_sizes

_VISITS_AT_ONCE = 4_000_000  # Bounds the memory that walks take before their repeats are merged.


class Inputs(NamedTuple):
    """One batch. A walk that was drawn several times is read once.

    Attributes:
        nodes: [max_walks, length] positions in the batch, or PAD.
        counts: [max_walks, BLOCKS] how often each walk was drawn in each block; 0 for padding.
        walk_slot: [max_walks].
        observed: [slots] the cascades' sizes.
    """

    nodes: Any
    counts: Any
    walk_slot: Any
    observed: Any


class DeepCas(Regressor):
    """Attention weighs the positions in a walk by a softmax, and the walks by their block."""

    gru_width: int
    mlp_width: int

    @nn.compact
    def __call__(self, embedded: jax.Array, inputs: Inputs) -> dict[str, jax.Array]:
        """Returns the cascades' "vector" [slots, 2 gru_width] and "output" [slots]."""
        walks, length = inputs.nodes.shape
        pad = self.param("pad", nn.initializers.normal(1.0), (1, embedded.shape[1]))
        symbols = jnp.concatenate([embedded, pad])
        by_position = nn.softmax(self.param("positions", SMALL, (length,)))
        by_walk = []
        for name in ("forward", "backward"):
            cell, projected = Gru(self.gru_width, name=name)(symbols)  # PAD reads the last row.

            def step(state: jax.Array, read: jax.Array, cell: Any = cell) -> Any:
                return (state := cell.step(read, state)), state

            start, read = jnp.zeros((walks, self.gru_width)), projected[inputs.nodes.T]
            _, states = jax.lax.scan(step, start, read, reverse=name == "backward")
            by_walk.append(jnp.tensordot(by_position, states, 1))

        power = (1 + jnp.log(inputs.observed)) / jnp.log(2)
        chance = jnp.exp(nn.log_sigmoid(self.param("theta", SMALL, (1,))) * power)
        by_block = jnp.stack([chance * (1 - chance) ** block for block in range(BLOCKS)], axis=1)
        attention = (by_block[inputs.walk_slot] * inputs.counts).sum(axis=1, keepdims=True)
        weighted = attention * jnp.concatenate(by_walk, axis=1)
        vector = jax.ops.segment_sum(weighted, inputs.walk_slot, len(chance))
        return {"vector": vector, "output": Head(self.mlp_width, name="head")(vector)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeepCasExamples(NodeExamples):
    """Cascades whose nodes are the events that some walk visits.

    Attributes:
        walks: Their `nodes` are positions among the cascade's nodes.
        observed: [cascades] events.
    """

    walks: Walks
    observed: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.walks.sizes, self.num_nodes)

    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Inputs:
        walks = Packing.of(slot_sizes(plan, self.walks.sizes), packing.capacity)
        walk = walks.gather_index(offsets_of(self.walks.sizes)[plan])
        visits = _shifted(self.walks.nodes[walk], walks.repeat(packing.first))
        return Inputs(
            nodes=walks.place(visits, PAD, np.int32),
            counts=walks.place(self.walks.counts[walk], 0, np.float32),
            walk_slot=walks.place(walks.repeat(np.arange(plan.shape[-1])), 0, np.int32),
            observed=self.observed[plan].astype(np.float32),
        )


def _shifted(nodes: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Adds `by` [walks] to the `nodes` [walks, length] of each walk, and leaves PAD as it is."""
    return np.where(nodes == PAD, PAD, nodes + by[:, None])


@dataclasses.dataclass(frozen=True)
class DeepCasModel(NeuralModel):
    """`deepcas`. Its `graph` weighs the edges that walks take."""

    section = DeepCasConfig
    graph: UserGraph = dataclasses.field(
        default_factory=lambda: UserGraph(pa.array([], pa.string()), np.zeros(0, int), np.zeros(0))
    )

    @property
    def network(self) -> DeepCas:
        return DeepCas(self.config.model.gru_width, self.config.model.mlp_width)

    def encode(self, cascades: Cascades, *, counted: bool = False) -> DeepCasExamples:
        """Draws the cascades' walks; `counted` is as in `UserGraph.weights`."""
        model, events = self.config.model, cascades.events
        weight = self.graph.weights(events, model.walk_weights, counted=counted)
        settings = {"count": model.walks, "length": model.walk_length, "seed": self.config.seed}
        parts, at_once = [], max(_VISITS_AT_ONCE // (model.walks * model.walk_length), 1)
        for rows in np.array_split(np.arange(len(events)), -(-len(events) // at_once)):
            part, own = events.take(rows), weight[ranges(events.offsets[rows], events.sizes[rows])]
            parts.append(distinct_walks(part, own, **settings))
        walks = Walks(*map(np.concatenate, zip(*parts, strict=True)))

        # Number the visited nodes anew, so that a huge cascade costs no more than its walks do.
        is_node, first = walks.nodes != PAD, np.repeat(events.offsets[:-1], walks.sizes)[:, None]
        is_visited = np.zeros(len(weight), bool)
        is_visited[(walks.nodes + first)[is_node]] = True
        before = offsets_of(is_visited)
        nodes = np.where(is_node, before[walks.nodes + first] - before[first], PAD)
        return DeepCasExamples(
            walks=walks._replace(nodes=nodes.astype(np.int32)),
            offsets=before[events.offsets],
            rows=vocabulary.embedding_rows(events, self.users)[is_visited],
            observed=cascades.observed,
            target=cascades.log2_growth,
        )

    @classmethod
    def prepare(cls, config: Config, dataset: Dataset) -> tuple[Self, loop.Task]:
        """Builds the global graph, and starts the embeddings from the training walks."""
        given = dataset.global_graph
        graph = UserGraph.given(given) if given else UserGraph.counted(dataset.train.events)
        model = dataclasses.replace(cls.initial(config, dataset.train), graph=graph)
        train = model.encode(dataset.train, counted=not given)
        visits = _shifted(train.walks.nodes, np.repeat(train.offsets[:-1], train.walks.sizes))
        walks = np.append(train.rows, np.int32(PAD))[visits]
        embedding = skipgram.embed_walks(walks, model.weights.embedding, config.seed)
        model = dataclasses.replace(model, weights=model.weights._replace(embedding=embedding))
        return model, model.task(dataset, train)
