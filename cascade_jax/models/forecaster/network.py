"""The forecaster's network, which reads a cascade's latest events and its summary features.

GraphSAGE runs over features of the latest nodes (age, depth, children) rather than over users'
embeddings, and the LSTM over the latest gaps. Both read a bounded part, so a cascade of a million
events costs what a small one does. The network predicts the residual of a simple first estimate.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.config.models import ForecasterConfig
from cascade_jax.data.events import NO_PARENT, offsets_of, ranges
from cascade_jax.layers import GraphSage, Lanes, SampledLstm, mean_pool
from cascade_jax.layers.graphsage import pack_graphs
from cascade_jax.layers.temporal import pack_sampled
from cascade_jax.models.features.prefixes import Views, log_share
from cascade_jax.models.features.summaries import Summary
from cascade_jax.training.batching import EMPTY, Packing, slot_sizes
from cascade_jax.training.interface import Batch

_LATEST_NODES = 12
_LATEST_GAPS = 20
_ENCODER_WIDTH = 16
_HEAD_WIDTH = 48


class Inputs(NamedTuple):
    """One batch: `summaries` [slots, columns], graphs with node features, and sequences."""

    summaries: Any
    graphs: jraph.GraphsTuple
    lanes: Lanes


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrontierExamples:
    """Cascades, each seen up to some age, as the network reads them.

    Attributes:
        summaries: [examples, columns].
        target: [examples] log2(growth + 1) minus its first estimate.
        sizes: [examples] room that each needs, for its nodes and for its steps.
        node_offsets: [examples + 1].
        nodes: [nodes, features] of the root, the latest events and their parents.
        parent: [nodes] position within the example; the root stands in for one left out.
        step_offsets: [examples + 1].
        steps: [steps, features] of the latest events, the newest first.
    """

    summaries: np.ndarray
    target: np.ndarray
    sizes: np.ndarray
    node_offsets: np.ndarray
    nodes: np.ndarray
    parent: np.ndarray
    step_offsets: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, summary: Summary, log2_growth: np.ndarray) -> Self:
        """Encodes cascades whose labels are [examples]."""
        node_offsets, nodes, parent = _graphs(summary.views, summary.known)
        step_offsets, steps = _sequences(summary.views)
        return cls(
            summaries=summary.matrix,
            target=(log2_growth - summary.guess).astype(np.float32),
            sizes=np.maximum(np.diff(node_offsets), np.diff(step_offsets)),
            node_offsets=node_offsets,
            nodes=nodes,
            parent=parent,
            step_offsets=step_offsets,
            steps=steps,
        )

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]."""
        packing = Packing.of(slot_sizes(plan, np.diff(self.node_offsets)), max_nodes)
        node = packing.gather_index(self.node_offsets[plan])
        graphs = pack_graphs(packing, self.parent[node])
        graphs = graphs._replace(nodes=packing.place(self.nodes[node], 0, np.float32))
        lengths = slot_sizes(plan, np.diff(self.step_offsets))
        lanes = pack_sampled(self.steps, self.step_offsets[plan], lengths, max_total=max_nodes)
        inputs = Inputs(self.summaries[plan], graphs, lanes)
        return Batch(inputs, None, self.target[plan], plan != EMPTY)


def _graphs(
    views: Views, known: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns offsets [examples + 1], features [nodes, features] and parents [nodes]."""
    events, prefixes = views.events, views.prefixes
    # Simultaneous events are all in or all out, since their order rests on users' names.
    cut = np.nextafter(events.age[np.maximum(views.end - _LATEST_NODES - 1, views.first)], np.inf)
    start = np.minimum(views.first + events.count_before(cut, views.rows), views.end)
    start = np.where(known.get("links", False), start, views.end)  # Else the root alone.
    latest = ranges(start, views.end - start)
    base = np.arange(len(start)) * len(events.age)  # Keys are (example, event).
    owner = np.repeat(base, views.end - start)
    keys = np.sort(
        np.concatenate([base + views.first, owner + latest, owner + prefixes.parent[latest]])
    )
    keys = keys[np.diff(keys, prepend=-1) > 0]
    example, event = np.divmod(keys, len(events.age))
    offsets = offsets_of(np.bincount(example, minlength=len(start)))
    wanted = keys - event + prefixes.parent[event]
    found = np.searchsorted(keys, wanted)
    parent = np.where(keys[found] == wanted, found - offsets[example], 0)
    parent[offsets[:-1]] = NO_PARENT
    window = views.window[example]
    features = [
        parent == NO_PARENT,
        log_share(1 - events.age[event] / window) / 2 + 1,
        log_share((events.age[event] - events.age[prefixes.parent[event]]) / window) / 2 + 1,
        np.log1p(prefixes.depth[event]) - 1,
        np.log1p(prefixes.children(event, views.end[example]) * (np.diff(offsets) > 1)[example]),
    ]
    if "followers" in known:
        features.append((prefixes.log_followers[event] / 3 - 2) * known["followers"][example])
    return offsets, np.stack(features, axis=1, dtype=np.float32), parent


def _sequences(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Returns offsets [examples + 1] and features [steps, features]."""
    lengths = np.minimum(views.size, _LATEST_GAPS)
    back = ranges(np.zeros_like(lengths), lengths)
    age = views.events.age[np.repeat(views.end - 1, lengths) - back]
    since = 1 - age / np.repeat(views.window, lengths)
    gap = np.where(back == 0, since, np.diff(since, prepend=0))
    features = np.stack([log_share(since), log_share(gap)], axis=1, dtype=np.float32)
    return offsets_of(lengths), features / 2 + 1.5


class Head(nn.Module):
    """One member: an MLP beside a linear path, which carries on past the sizes seen in training."""

    width: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        """Maps [slots, features] to [slots, 2]."""
        hidden = nn.silu(nn.Dense(self.width, name="first")(features))
        hidden = nn.silu(nn.Dense(self.width, name="second")(hidden))
        return nn.Dense(2, name="output")(hidden) + 0.3 * nn.Dense(2, name="linear")(features)


class Frontier(nn.Module):
    """Two ensembles of heads. Both read the summaries; the second also reads the two encoders.

    Where the encoders find nothing, they only add noise that all their heads share.
    """

    members: int
    encoders: bool

    @classmethod
    def from_config(cls, model: ForecasterConfig) -> Self:
        """Takes its fields from `config.model`."""
        return cls(members=model.members, encoders=model.encoders)

    @nn.compact
    def __call__(self, inputs: Inputs) -> jax.Array:
        """Returns [slots, 2, members, 2]: each head's estimate, and the log of its spread."""
        features = [inputs.summaries]
        if self.encoders:
            graphs = inputs.graphs
            for name in ("sage_1", "sage_2"):
                graphs = GraphSage(_ENCODER_WIDTH, name=name)(graphs)
                graphs = graphs._replace(nodes=4 * graphs.nodes - 2)  # Centred, with slope 1.
            features.append(mean_pool(graphs)[:-1])
            features.append(SampledLstm(_ENCODER_WIDTH, name="lstm")(inputs.lanes))
        heads = nn.vmap(
            Head,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=None,
            out_axes=1,
            axis_size=self.members,
        )
        plain = heads(_HEAD_WIDTH, name="plain")(inputs.summaries)
        encoded = heads(_HEAD_WIDTH, name="encoded")(jnp.concatenate(features, axis=1))
        return jnp.stack([plain, encoded], axis=1)

    @nn.nowrap
    def outputs(self, params: Any, embedded: jax.Array | None, inputs: Inputs) -> jax.Array:
        """[slots, 2, members, 2]."""
        return jnp.asarray(self.apply({"params": params}, inputs))

    @nn.nowrap
    def losses(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """[slots] squared error, plus a small negative log-likelihood that trains the spread."""
        error, log_spread = outputs[..., 0] - target[:, None, None], outputs[..., 1]
        size = jax.lax.stop_gradient(jnp.abs(error)) + 0.05
        # The Laplace likelihood, with a floor that keeps a wild first estimate from overflowing.
        laplace = size * jnp.exp(-jnp.maximum(log_spread, -4.0)) + jnp.abs(log_spread + 4.0) - 4.0
        return (jnp.square(error) + 0.3 * laplace).mean(axis=(1, 2))
