"""GraphSAGE with max aggregation (Hamilton et al., 2017), and cascades as jraph graphs."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.data.events import NO_PARENT
from cascade_jax.training.batching import Packing

FAN_IN_NORMAL = nn.initializers.variance_scaling(1.0, "fan_in", "normal")  # N(0, 1 / fan in).


class GraphSage(nn.Module):
    """One layer: `m_v = max_u sigmoid(W_p h_u + b_p)`, then `h_v = sigmoid(W [h_v, m_v])`.

    u runs over the senders of the edges that v receives; without any, m_v is zero.
    """

    width: int

    @nn.compact
    def __call__(self, graphs: jraph.GraphsTuple) -> jraph.GraphsTuple:
        """Maps `nodes` [nodes, features] to [nodes, width], and leaves the other fields alone."""
        dense = functools.partial(nn.Dense, self.width, kernel_init=FAN_IN_NORMAL)
        sent = dense(name="message")(graphs.nodes)
        if graphs.senders is None:
            received = jnp.zeros_like(sent)
        else:  # The sigmoid rises, so it can come last: once for each node, not for each edge.
            largest = jraph.segment_max(sent[graphs.senders], graphs.receivers, len(sent))
            received = nn.sigmoid(largest)  # Without edges that is sigmoid(-inf), or zero.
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
    links = Packing.of(np.maximum(packing.sizes - 1, 0), packing.capacity)
    position = links.gather_index(np.ones_like(links.sizes))
    first = links.repeat(packing.first)
    first_padding = packing.sizes.sum(axis=-1, keepdims=True)
    parents, children = (
        links.place(first + end, first_padding, np.int32)
        for end in (parent[parent != NO_PARENT], position)
    )

    def alternating(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
        return np.stack([even, odd], axis=-1).reshape(*even.shape[:-1], -1)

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
        n_edge=2 * counts(links),
    )
