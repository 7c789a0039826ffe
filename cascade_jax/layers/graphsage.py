"""GraphSAGE with max aggregation, and the padded graphs it runs on."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.data.events import NO_PARENT
from cascade_jax.training.batching import Packing


def pack_graphs(packing: Packing, parent: np.ndarray) -> tuple[jraph.GraphsTuple, np.ndarray]:
    """Builds padded trees. As in `jraph.pad_with_graphs`, one more graph owns the padding nodes.

    Edge i runs from node i's parent to node i. Roots and padding nodes hang from the last node,
    which is always padding, and such an edge carries nothing to them.

    Args:
        packing: The nodes' layout, with leading axes [...].
        parent: [nodes] position of each node's parent within its cascade.

    Returns:
        Graphs without features: `senders` and `receivers` [..., max_nodes], `n_node` and `n_edge`
        [..., slots + 1]. And each node's graph [..., max_nodes].
    """
    spare = packing.capacity - 1
    in_batch = np.where(parent == NO_PARENT, spare, packing.repeat(packing.first) + parent)
    senders = packing.place(in_batch, spare, np.int32)
    padding = packing.capacity - packing.sizes.sum(axis=-1, keepdims=True)
    n_node = np.concatenate([packing.sizes, padding], axis=-1).astype(np.int32)
    slots = packing.sizes.shape[-1]
    graphs = jraph.GraphsTuple(
        nodes=None,
        edges=None,
        globals=None,
        senders=senders,
        receivers=np.broadcast_to(np.arange(packing.capacity, dtype=np.int32), senders.shape),
        n_node=n_node,
        n_edge=n_node,
    )
    return graphs, packing.place(packing.repeat(np.arange(slots)), slots, np.int32)


def take_rows(values: jax.Array, index: jax.Array) -> jax.Array:
    """`values[index]` without the checks that an index known to be in range does not need."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _has_parent(parent: jax.Array) -> jax.Array:
    return (parent < len(parent) - 1)[:, None]


@jax.custom_vjp
def neighbour_max(messages: jax.Array, parent: jax.Array) -> jax.Array:
    """The largest of `messages` [max_nodes, width] >= 0 over each node's parent and children.

    A node with neither gets zeros. Tied maxima share the gradient equally, as in JAX's own rule,
    which takes more than twice the scatters.
    """
    from_parent = jnp.where(_has_parent(parent), take_rows(messages, parent), 0.0)
    return from_parent.at[parent].max(messages)


def _forward(messages: jax.Array, parent: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    largest = neighbour_max(messages, parent)
    return largest, (messages, parent, largest)


def _backward(saved: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, None]:
    messages, parent, largest = saved
    parent_won = jnp.where(_has_parent(parent) & (take_rows(messages, parent) == largest), 1.0, 0.0)
    child_won = jnp.where(messages == take_rows(largest, parent), 1.0, 0.0)
    share = gradient / jnp.maximum(parent_won.at[parent].add(child_won), 1.0)
    return (child_won * take_rows(share, parent)).at[parent].add(parent_won * share), None


neighbour_max.defvjp(_forward, _backward)


class GraphSage(nn.Module):
    """One layer: `m_v = max_u sigmoid(W_p h_u + b_p)`, then `h_v = sigmoid(W [h_v, m_v])`.

    u runs over v's parent and children in the trees of `pack_graphs`; without any, m_v is zero.
    """

    width: int

    @nn.compact
    def __call__(self, graphs: jraph.GraphsTuple) -> jraph.GraphsTuple:
        """Maps `nodes` [max_nodes, features] to [max_nodes, width]."""
        dense = functools.partial(nn.Dense, self.width)
        messages = nn.sigmoid(dense(name="message")(graphs.nodes))
        pooled = neighbour_max(messages, graphs.senders)
        # W [h, m] as two products, which saves copying both into one array.
        own = dense(use_bias=False, name="own")(graphs.nodes)
        neighbours = dense(use_bias=False, name="neighbours")(pooled)
        return graphs._replace(nodes=nn.sigmoid(own + neighbours))
