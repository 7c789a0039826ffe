"""From a padded batch of nodes to one vector for each graph."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph

from cascade_jax.models.graphsage import segment_max, take_rows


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
    node = jnp.arange(len(scores))
    # Integers that order as the floats do, which sort faster.
    bits = jax.lax.bitcast_convert_type(scores, jnp.int32)
    descending = jnp.where(bits < 0, bits & 0x7FFFFFFF, -bits)
    ranked = jax.lax.sort((node_graph, descending, node), num_keys=2)[2]
    kept = jnp.ceil(ratio * n_node.astype(jnp.float32)).astype(jnp.int32)
    end = jnp.cumsum(n_node) - n_node + kept
    last = take_rows(take_rows(ranked, jnp.maximum(end - 1, 0)), node_graph)
    threshold = take_rows(descending, last)
    return (descending < threshold) | ((descending == threshold) & (node <= last))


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
