"""From a padded batch of nodes to one vector for each graph."""

import functools
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph

from cascade_jax.layers.graphsage import take_rows


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def segment_max(values: jax.Array, segments: jax.Array, count: int) -> jax.Array:
    """Maximum of `values` [items, width] in each of `count` segments; zeros for an empty one.

    Tied maxima share the gradient equally, as in JAX's own, slower rule.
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


def top_k_mask(
    scores: jax.Array, node_graph: jax.Array, n_node: jax.Array, ratio: jax.Array
) -> jax.Array:
    """Marks each graph's `ceil(ratio * n)` best nodes; ties go to the earlier node.

    The product is taken in float32, as PyTorch Geometric does: 0.6 of 25 nodes is 16.

    Args:
        scores: [max_nodes].
        node_graph: [max_nodes] each node's graph, in ascending order.
        n_node: [graphs].

    Returns:
        [max_nodes], True where the node is kept.
    """
    kept = jnp.ceil(ratio * n_node.astype(jnp.float32)).astype(jnp.int32)
    last = jnp.maximum(jnp.cumsum(n_node) - n_node + kept - 1, 0)
    # XLA sorts one integer column several times faster than it sorts by (graph, score, node). So
    # find each graph's last kept node digit by digit, with the graph in the key's upper bits.
    digit_bits = 32 - (len(n_node) - 1).bit_length()
    largest_digit = jnp.uint32(2**digit_bits - 1)
    upper = node_graph.astype(jnp.uint32) << digit_bits
    ahead, tied = jnp.zeros(len(scores), bool), jnp.ones(len(scores), bool)
    for digit in _rank_digits(scores, digit_bits):
        key = upper | jnp.where(tied, digit & largest_digit, jnp.where(ahead, 0, largest_digit))
        threshold = take_rows(take_rows(jax.lax.sort(key, is_stable=False), last), node_graph)
        ahead, tied = ahead | (tied & (key < threshold)), tied & (key == threshold)
    return ahead | tied


def _rank_digits(scores: jax.Array, digit_bits: int) -> Iterator[jax.Array]:
    """Cuts a number that orders nodes by falling score, then position, into digits [max_nodes].

    The most significant comes first. Each is in the low `digit_bits` bits of a uint32.
    """
    bits = jax.lax.bitcast_convert_type(scores, jnp.uint32)
    sign = jnp.uint32(2**31)
    falling = jnp.where(bits >= sign, bits, sign - bits)
    node, node_bits = jnp.arange(len(scores), dtype=jnp.uint32), len(scores).bit_length()
    for shift in reversed(range(0, 32 + node_bits, digit_bits)):
        if shift >= node_bits:
            yield falling >> (shift - node_bits)
        else:
            yield (falling << (node_bits - shift)) | (node >> shift)


class TopKPool(nn.Module):
    """`max over kept v of tanh(s_v) h_v`, where the score is `s_v = h_v . p / |p|`."""

    @nn.compact
    def __call__(
        self, graphs: jraph.GraphsTuple, node_graph: jax.Array, ratio: jax.Array
    ) -> jax.Array:
        """Maps `nodes` [max_nodes, width] to [slots, width]; an empty slot gives zeros."""
        nodes = graphs.nodes
        width = nodes.shape[1]
        direction = self.param("direction", nn.initializers.normal(width**-0.5), (width,))
        scores = nodes @ (direction / jnp.linalg.norm(direction))
        kept = top_k_mask(jax.lax.stop_gradient(scores), node_graph, graphs.n_node, ratio)
        slots = len(graphs.n_node) - 1
        segments = jnp.where(kept, node_graph, slots)  # Dropped nodes join the padding graph.
        return segment_max(jnp.tanh(scores)[:, None] * nodes, segments, slots + 1)[:slots]


def mean_pool(graphs: jraph.GraphsTuple, node_graph: jax.Array) -> jax.Array:
    """Averages `nodes` [max_nodes, width] to [slots, width]; an empty slot gives zeros."""
    total = jraph.segment_sum(graphs.nodes, node_graph, len(graphs.n_node))
    return (total / jnp.maximum(graphs.n_node, 1)[:, None])[:-1]
