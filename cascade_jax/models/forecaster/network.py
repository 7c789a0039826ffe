"""The forecaster's network, which reads a cascade's latest events and its summary features.

GraphSAGE runs over features of the latest nodes (age, depth, children) rather than over users'
embeddings, and the LSTM over the latest gaps. Both read a bounded part, so a cascade of a million
events costs what a small one does. The network predicts the residual of the base estimate.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.data.events import NO_PARENT
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.layers import GraphSage, Lanes, SampledLstm, mean_pool
from cascade_jax.layers.graphsage import pack_graphs
from cascade_jax.layers.temporal import pack_sampled
from cascade_jax.models.features.prefixes import Prefixes, log_fraction
from cascade_jax.models.features.summaries import Summary
from cascade_jax.models.neural import NodeExamples, Regressor
from cascade_jax.training.batching import Packing, slot_sizes
from cascade_jax.training.precision import in_float32

_LATEST_NODES = 12
_LATEST_GAPS = 20
_ENCODER_WIDTH = 16
_HEAD_WIDTH = 48
_SLOTS = 1024


class Inputs(NamedTuple):
    """One batch: `summaries` [slots, columns], graphs with node features, and sequences."""

    summaries: Any
    graphs: jraph.GraphsTuple
    lanes: Lanes


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrontierExamples(NodeExamples):
    """Prefixes of cascades. The nodes are the root, the latest events and their parents.

    Attributes:
        summaries: [examples, columns].
        nodes: [nodes, features].
        parent: [nodes] position within the example; the root stands in for one left out.
        lengths: [examples] steps of the LSTM.
        steps: [steps, features] of the latest events, the newest first.
    """

    summaries: np.ndarray
    nodes: np.ndarray
    parent: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, summary: Summary, log2_growth: np.ndarray, penalty: float = 0.0) -> Self:
        """Encodes cascades whose labels are [examples].

        The target [examples, 2] is the residual, and the `penalty` on the weights of the inputs.
        """
        offsets, nodes, parent = _graphs(summary.prefixes, summary.known)
        lengths = np.minimum(summary.prefixes.size, _LATEST_GAPS)
        return cls(
            offsets=offsets,
            target=np.stack(np.broadcast_arrays(log2_growth - summary.base, penalty), axis=1),
            summaries=summary.matrix,
            nodes=nodes,
            parent=parent,
            lengths=lengths,
            steps=summary.prefixes.steps(lengths),
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.num_nodes, self.lengths)

    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Inputs:
        graphs = pack_graphs(packing, self.parent[node])
        graphs = graphs._replace(nodes=packing.place(self.nodes[node], 0, np.float32))
        starts, lengths = offsets_of(self.lengths)[plan], slot_sizes(plan, self.lengths)
        lanes = pack_sampled(self.steps, starts, lengths, max_total=packing.capacity)
        return Inputs(self.summaries[plan], graphs, lanes)


def _graphs(
    prefixes: Prefixes, known: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns offsets [examples + 1], features [nodes, features] and parents [nodes]."""
    events, totals, first, end = prefixes.events, prefixes.totals, prefixes.first, prefixes.end
    # Simultaneous events are all in or all out, since their order rests on users' names.
    cut = np.nextafter(events.age[np.maximum(end - _LATEST_NODES - 1, first)], np.inf)
    start = np.minimum(first + events.count_before(cut, prefixes.rows), end)
    start = np.where(known.get("links", False), start, end)  # Else the root alone.
    latest = ranges(start, end - start)
    origin = np.arange(len(start)) * len(events.age)  # Keys are (example, event).
    owner = np.repeat(origin, end - start)
    keys = np.sort(np.concatenate([origin + first, owner + latest, owner + totals.parent[latest]]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    example, event = np.divmod(keys, len(events.age))
    offsets = offsets_of(np.bincount(example, minlength=len(start)))
    wanted = keys - event + totals.parent[event]
    found = np.searchsorted(keys, wanted)
    parent = np.where(keys[found] == wanted, found - offsets[example], 0)
    parent[offsets[:-1]] = NO_PARENT
    window = prefixes.window[example]
    features = [
        parent == NO_PARENT,
        log_fraction(1 - events.age[event] / window) / 2 + 1,
        log_fraction((events.age[event] - events.age[totals.parent[event]]) / window) / 2 + 1,
        np.log1p(totals.depth[event]) - 1,
        np.log1p(totals.children(event, end[example]) * (np.diff(offsets) > 1)[example]),
    ]
    if "followers" in known:
        features.append((totals.log_followers[event] / 3 - 2) * known["followers"][example])
    return offsets, np.stack(features, axis=1, dtype=np.float32), parent


class Head(nn.Module):
    """One member: an MLP beside a linear path, which carries on past the sizes seen in training."""

    width: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        """Maps [slots, features] to [slots, 3]: the residual, its log spread, and a norm.

        That is the sum over the inputs of their weights' length. A penalty on it, the group lasso,
        switches off inputs that say little.
        """
        first, blank = nn.Dense(self.width, name="first"), nn.initializers.zeros
        hidden = nn.silu(nn.Dense(self.width, name="second")(nn.silu(first(features))))
        output = nn.Dense(2, kernel_init=blank, name="output")(hidden)
        linear = nn.Dense(2, kernel_init=blank, name="linear")
        output += 0.3 * linear(features)
        weights = jnp.hstack([x.variables["params"]["kernel"] for x in (first, linear)])
        norm = jnp.sqrt(jnp.square(weights).sum(axis=1) + 1e-8).sum()
        return jnp.column_stack([output, jnp.full(len(output), norm)])


def _heads(members: int, **fields: Any) -> nn.Module:
    """Maps [slots, features] to [slots, members, 3]."""
    axes: dict[str, Any] = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}}
    return nn.vmap(Head, **axes, in_axes=None, out_axes=1, axis_size=members)(_HEAD_WIDTH, **fields)


@jax.jit
@in_float32
def _plain_residuals(params: Any, summaries: jax.Array) -> jax.Array:
    heads: Any = _heads(len(params["first"]["bias"])).apply({"params": params}, summaries)
    return heads[..., 0].mean(axis=1)


def plain_residuals(params: Any, summaries: np.ndarray) -> np.ndarray:
    """[examples] what the heads without encoders make of summaries [examples, columns]."""
    padded = np.pad(summaries.astype(np.float32), ((0, -len(summaries) % _SLOTS), (0, 0)))
    parts = [_plain_residuals(params["plain"], x) for x in np.split(padded, len(padded) // _SLOTS)]
    return np.concatenate(parts)[: len(summaries)]


class Frontier(Regressor):
    """Two ensembles of heads. Both read the summaries; the second also reads the two encoders.

    Where the encoders find nothing, they only add noise that all their heads share.
    """

    members: int
    encoders: bool

    @nn.compact
    def __call__(self, embedded: None, inputs: Inputs) -> dict[str, jax.Array]:
        """The "output" [slots, 2, members, 3] is that of each head."""
        features = [inputs.summaries]
        if self.encoders:
            graphs = inputs.graphs
            for name in ("sage_1", "sage_2"):
                graphs = GraphSage(_ENCODER_WIDTH, name=name)(graphs)
                graphs = graphs._replace(nodes=4 * graphs.nodes - 2)  # Centred, with slope 1.
            features.append(mean_pool(graphs)[:-1])
            features.append(SampledLstm(_ENCODER_WIDTH, name="lstm")(inputs.lanes))
        plain = _heads(self.members, name="plain")(inputs.summaries)
        encoded = _heads(self.members, name="encoded")(jnp.concatenate(features, axis=1))
        return {"output": jnp.stack([plain, encoded], axis=1)}

    @nn.nowrap
    def losses(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """[slots] squared error, plus a small negative log-likelihood that trains the spread."""
        residual, penalty = target.T[..., None, None]
        error, log_spread, norm = outputs[..., 0] - residual, outputs[..., 1], outputs[..., 2]
        size = jax.lax.stop_gradient(jnp.abs(error)) + 0.05
        # The Laplace likelihood, with a floor that keeps a wild early output from overflowing.
        laplace = size * jnp.exp(-jnp.maximum(log_spread, -4.0)) + jnp.abs(log_spread + 4.0) - 4.0
        return (jnp.square(error) + 0.3 * laplace + penalty * norm).mean(axis=(1, 2))
