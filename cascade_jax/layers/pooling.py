"""From the nodes of a `jraph.GraphsTuple` to one vector for each of its graphs.

A padding graph gets a row like any other, which `jraph.get_graph_padding_mask` marks.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.layers.graphsage import segment_max


def _node_graph(graphs: jraph.GraphsTuple) -> jax.Array:
    """[nodes] the graph that each node belongs to."""
    index = jnp.arange(len(graphs.n_node))
    return jnp.repeat(index, graphs.n_node, total_repeat_length=len(graphs.nodes))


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

        # Sorted by graph and then by falling score, each graph's nodes stay in its own stretch.
        order = jnp.lexsort((-jax.lax.stop_gradient(scores), graph))
        num_kept = jnp.ceil(jnp.float32(ratio) * jnp.float32(n_node)).astype(jnp.int32)
        leading = jnp.arange(len(nodes)) < (jnp.cumsum(n_node) - n_node + num_kept)[graph]
        kept = jnp.zeros_like(leading).at[order].set(leading)
        segments = jnp.where(kept, graph, len(n_node))
        return segment_max(jnp.tanh(scores)[:, None] * nodes, segments, len(n_node))


def mean_pool(graphs: jraph.GraphsTuple) -> jax.Array:
    """Averages `nodes` [nodes, width] to [graphs, width]; an empty graph gives zeros."""
    total = jraph.segment_sum(graphs.nodes, _node_graph(graphs), len(graphs.n_node))
    return total / jnp.maximum(graphs.n_node, 1)[:, None]
