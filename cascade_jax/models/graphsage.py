"""GraphSAGE with max aggregation, and the padded graphs it runs on."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.data.batching import Packing
from cascade_jax.data.events import NO_PARENT


def pack_graphs(packing: Packing, parent: np.ndarray) -> jraph.GraphsTuple:
    """Builds padded graphs, with an edge each way between parent and child.

    The result follows `jraph.pad_with_graphs`: one more graph owns the padding nodes, and padding
    edges point at the first of them. Empty slots are graphs without nodes.

    Args:
        packing: The nodes' layout, with leading axes [...].
        parent: [nodes] position of each node's parent within its cascade.

    Returns:
        Graphs without features: `senders` and `receivers` [..., 2 * max_nodes], `n_node` and
        `n_edge` [..., slots + 1].
    """
    is_child = parent != NO_PARENT
    child = packing.target % packing.capacity
    pairs = np.stack([(packing.repeat(packing.first) + parent)[is_child], child[is_child]], axis=1)
    links = Packing.of(np.maximum(packing.sizes - 1, 0), packing.capacity)
    placed = links.place(pairs, packing.sizes.sum(axis=-1)[..., None, None], np.int32)

    def with_padding_graph(sizes: np.ndarray) -> np.ndarray:
        rest = packing.capacity - sizes.sum(axis=-1, keepdims=True)
        return np.concatenate([sizes, rest], axis=-1).astype(np.int32)

    return jraph.GraphsTuple(
        nodes=None,
        edges=None,
        globals=None,
        senders=placed.reshape(*placed.shape[:-2], -1),
        receivers=placed[..., ::-1].reshape(*placed.shape[:-2], -1),
        n_node=with_padding_graph(packing.sizes),
        n_edge=2 * with_padding_graph(links.sizes),
    )


def take_rows(values: jax.Array, index: jax.Array) -> jax.Array:
    """`values[index]` without the checks that an index known to be in range does not need."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def segment_max(values: jax.Array, segments: jax.Array, count: int) -> jax.Array:
    """Maximum of `values` [items, width] in each of `count` segments; zeros for an empty one.

    Tied maxima share the gradient equally, as in JAX's own rule, which takes twice the scatters.
    """
    largest = jraph.segment_max(values, segments, count)
    return jnp.where(largest == -jnp.inf, 0.0, largest)


def _segment_max_forward(
    values: jax.Array, segments: jax.Array, count: int
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    largest = segment_max(values, segments, count)
    return largest, (values, segments, largest)


def _segment_max_backward(
    count: int, saved: tuple[jax.Array, ...], gradient: jax.Array
) -> tuple[jax.Array, None]:
    values, segments, largest = saved
    won = values == take_rows(largest, segments)
    winners = jraph.segment_sum(won.astype(values.dtype), segments, count)
    return jnp.where(won, take_rows(gradient / jnp.maximum(winners, 1), segments), 0.0), None


segment_max.defvjp(_segment_max_forward, _segment_max_backward)


class GraphSage(nn.Module):
    """One layer: `m_v = max_u sigmoid(W_p h_u + b_p)`, then `h_v = sigmoid(W [h_v, m_v])`.

    u runs over the senders of v's edges; without any, m_v is zero (Hamilton et al., 2017).
    """

    width: int

    @nn.compact
    def __call__(self, graphs: jraph.GraphsTuple) -> jraph.GraphsTuple:
        """Maps `nodes` [max_nodes, features] to [max_nodes, width]."""
        nodes = graphs.nodes
        messages = nn.sigmoid(nn.Dense(self.width, name="message")(nodes))
        pooled = segment_max(take_rows(messages, graphs.senders), graphs.receivers, len(nodes))
        # W [h, m] as two products, which saves copying both into one array.
        own = nn.Dense(self.width, use_bias=False, name="own")(nodes)
        neighbours = nn.Dense(self.width, use_bias=False, name="neighbours")(pooled)
        return graphs._replace(nodes=nn.sigmoid(own + neighbours))
