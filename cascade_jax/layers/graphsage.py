"""GraphSAGE with max aggregation (Hamilton et al., 2017), and cascades as jraph graphs."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.data.events import NO_PARENT
from cascade_jax.training.batching import Packing

FAN_IN_NORMAL = nn.initializers.variance_scaling(1.0, "fan_in", "normal")  # N(0, 1 / fan in).


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def segment_max(values: jax.Array, segments: jax.Array, count: int) -> jax.Array:
    """[items, width] to [count, width], with zeros for an empty segment.

    Items whose segment is `count` or more are dropped.
    """
    largest = jraph.segment_max(values, segments, count)
    return jnp.where(largest == -jnp.inf, 0.0, largest)


@segment_max.defjvp
def _segment_max_jvp(count: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """Tied maxima share the derivative equally, as in JAX's own rule, which is slower."""
    values, segments = primals
    largest = segment_max(values, segments, count)
    won = values == largest.at[segments].get(mode="clip", wrap_negative_indices=False)
    num_won = jraph.segment_sum(won.astype(values.dtype), segments, count)
    total = jraph.segment_sum(jnp.where(won, tangents[0], 0.0), segments, count)
    return largest, total / jnp.maximum(num_won, 1)


class GraphSage(nn.Module):
    """One layer: `m_v = max_u sigmoid(W_p h_u + b_p)`, then `h_v = sigmoid(W [h_v, m_v])`.

    u runs over the senders of the edges that v receives; without any, m_v is zero.
    """

    width: int

    @nn.compact
    def __call__(self, graphs: jraph.GraphsTuple) -> jraph.GraphsTuple:
        """Maps `nodes` [nodes, features] to [nodes, width], and leaves the other fields alone."""
        dense = functools.partial(nn.Dense, self.width, kernel_init=FAN_IN_NORMAL)
        messages = nn.sigmoid(dense(name="message")(graphs.nodes))
        if graphs.senders is None:
            received = jnp.zeros_like(messages)
        else:
            received = segment_max(messages[graphs.senders], graphs.receivers, len(messages))
        own = dense(use_bias=False, name="own")(graphs.nodes)
        neighbours = dense(use_bias=False, name="neighbours")(received)
        return graphs._replace(nodes=nn.sigmoid(own + neighbours))


def pack_graphs(packing: Packing, parent: np.ndarray) -> jraph.GraphsTuple:
    """Builds batches of trees with an edge each way between a node and its parent.

    As in `jraph.pad_with_graphs`, one more graph owns the padding, and its edges are loops on its
    first node.

    Args:
        packing: The nodes' layout, with leading axes [...].
        parent: [nodes] position of each node's parent within its cascade; NO_PARENT for the root.

    Returns:
        Graphs without features: `senders` and `receivers` [..., 2 * max_nodes], `n_node` and
        `n_edge` [..., slots + 1].
    """
    edges = Packing.of(2 * np.maximum(packing.sizes - 1, 0), 2 * packing.capacity)
    linked = parent != NO_PARENT
    parents = (packing.repeat(packing.first) + parent)[linked]
    children = packing.target[linked] % packing.capacity
    first_padding = packing.sizes.sum(axis=-1, keepdims=True)

    def alternating(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
        return edges.place(np.stack([even, odd], axis=1).ravel(), first_padding, np.int32)

    def counts(items: Packing) -> np.ndarray:
        padding = items.capacity - items.sizes.sum(axis=-1, keepdims=True)
        return np.concatenate([items.sizes, padding], axis=-1, dtype=np.int32)

    return jraph.GraphsTuple(
        nodes=None,
        edges=None,
        globals=None,
        senders=alternating(parents, children),
        receivers=alternating(children, parents),
        n_node=counts(packing),
        n_edge=counts(edges),
    )
