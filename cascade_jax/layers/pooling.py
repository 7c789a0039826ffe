"""From the nodes of a `jraph.GraphsTuple` to one vector for each of its graphs.

A padding graph gets a row like any other, which `jraph.get_graph_padding_mask` marks.
"""

from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np


def _node_graph(graphs: jraph.GraphsTuple) -> jax.Array:
    """[nodes] the graph that each node belongs to."""
    index = jnp.arange(len(graphs.n_node))
    return jnp.repeat(index, graphs.n_node, total_repeat_length=len(graphs.nodes))


def _top_k_mask(scores: jax.Array, graph: jax.Array, last: jax.Array) -> jax.Array:
    """[nodes] True for those up to their graph's `last` [graphs] place, in order of rank.

    That order is by `graph` [nodes], falling `scores` [nodes], then position. XLA sorts one integer
    column several times faster than three, so each graph's cut is found digit by digit.
    """
    if len(scores) == 0:
        return jnp.zeros(0, bool)
    digit_bits = 32 - max((len(last) - 1).bit_length(), 1)
    largest = jnp.uint32(2**digit_bits - 1)
    upper = graph.astype(jnp.uint32) << digit_bits
    ahead, tied = jnp.zeros(len(scores), bool), jnp.ones(len(scores), bool)
    for digit in _rank_digits(scores, digit_bits):
        key = upper | jnp.where(tied, digit & largest, jnp.where(ahead, 0, largest))
        cut = jax.lax.sort(key, is_stable=False)[last][graph]
        ahead, tied = ahead | (tied & (key < cut)), tied & (key == cut)
    return ahead | tied


def _rank_digits(scores: jax.Array, digit_bits: int) -> Iterator[jax.Array]:
    """Cuts a number that orders nodes by falling score, then position, into digits [nodes].

    The most significant comes first. Each is in the low `digit_bits` bits of a uint32.
    """
    bits = jax.lax.bitcast_convert_type(scores.astype(jnp.float32), jnp.uint32)
    sign = jnp.uint32(2**31)
    falling = jnp.where(bits >= sign, bits, sign - bits)
    node, node_bits = jnp.arange(len(scores), dtype=jnp.uint32), len(scores).bit_length()
    for shift in reversed(range(0, 32 + node_bits, digit_bits)):
        if shift >= node_bits:
            yield falling >> (shift - node_bits)
        else:
            yield (falling << (node_bits - shift)) | (node >> shift)


class TopKPool(nn.Module):
    """`max over kept v of tanh(s_v) h_v`, with scores `s_v = h_v . p / |p|` (Gao and Ji, 2019).

    A graph of n nodes keeps the `ceil(ratio * n)` with the highest scores, and ties go to the
    earlier node. The product is taken in float32, as in PyTorch Geometric: 0.6 of 25 nodes is 16.
    """

    ratio: float = 0.9

    @nn.compact
    def __call__(
        self, graphs: jraph.GraphsTuple, ratio: float | jax.Array | None = None
    ) -> jax.Array:
        """Maps `nodes` [nodes, width] to [graphs, width]; an empty graph gives zeros.

        Args:
            ratio: Replaces the module's. It may be traced, so that one program serves all ratios.
        """
        ratio = self.ratio if ratio is None else ratio
        if isinstance(ratio, int | float | np.number) and not 0 < ratio <= 1:
            raise ValueError(f"The ratio ({ratio}) is a share of the nodes: above 0, at most 1.")
        nodes, n_node, graph = jnp.asarray(graphs.nodes), graphs.n_node, _node_graph(graphs)
        width = nodes.shape[1]
        direction = self.param("direction", nn.initializers.normal(width**-0.5), (width,))
        scores = nodes @ (direction / jnp.linalg.norm(direction))

        num_kept = jnp.ceil(jnp.float32(ratio) * jnp.float32(n_node)).astype(jnp.int32)
        last = jnp.maximum(jnp.cumsum(n_node) - n_node + num_kept - 1, 0)
        kept = _top_k_mask(jax.lax.stop_gradient(scores), graph, last)
        segments = jnp.where(kept, graph, len(n_node))  # Out of range, so dropped.
        largest = jraph.segment_max(jnp.tanh(scores)[:, None] * nodes, segments, len(n_node))
        return jnp.where(largest == -jnp.inf, 0.0, largest)


def mean_pool(graphs: jraph.GraphsTuple) -> jax.Array:
    """Averages `nodes` [nodes, width] to [graphs, width]; an empty graph gives zeros."""
    total = jraph.segment_sum(graphs.nodes, _node_graph(graphs), len(graphs.n_node))
    return total / jnp.maximum(graphs.n_node, 1)[:, None]
