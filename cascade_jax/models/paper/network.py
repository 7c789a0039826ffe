"""The network of Shang et al. (2021), its three variants, and the batches they read.

GraphSAGE and pooling encode who took part and who passed it to whom. An LSTM encodes the gaps
between events. To change an encoder, subclass `SageLstm` and override its method.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from cascade_jax.config.models import PaperConfig
from cascade_jax.layers import GraphSage, Lanes, SampledLstm, TopKPool, mean_pool
from cascade_jax.layers.graphsage import pack_graphs
from cascade_jax.layers.temporal import pack_sampled
from cascade_jax.models.neural import NodeExamples, Regressor
from cascade_jax.training.batching import Packing


class Inputs(NamedTuple):
    """One batch. What a variant does not read is None.

    Attributes:
        graphs: The trees, without features, and then one padding graph.
        pool_ratio: Travels with the data, so that a sweep shares one compiled program.
        lanes: The gaps between events.
    """

    graphs: jraph.GraphsTuple | None
    pool_ratio: Any
    lanes: Lanes | None


class SageLstm(Regressor):
    """GraphSAGE and pooling give `h_g`, the LSTM gives `h_t`, and an MLP gives log2(growth + 1)."""

    pooling: str | None  # "top_k", "mean", or None for no graph encoder.
    temporal: bool
    graph_width: int
    lstm_width: int
    mlp_width: int

    @classmethod
    def from_config(cls, model: PaperConfig) -> Self:
        """Builds the variant that `config.model` names."""
        return cls(
            pooling={"vgraph_mean": "mean", "vtemporal": None}.get(model.name, "top_k"),
            temporal=model.name not in ("vgraph", "vgraph_mean"),
            graph_width=model.graph_width,
            lstm_width=model.lstm_width,
            mlp_width=model.mlp_width,
        )

    def graph_layers(self) -> list[nn.Module]:
        """The modules that the graphs go through in turn, each from graphs to graphs."""
        return [GraphSage(self.graph_width, name=name) for name in ("sage_1", "sage_2")]

    def graph_encoding(self, graphs: jraph.GraphsTuple, pool_ratio: jax.Array) -> jax.Array:
        """Pools the last graph layer's nodes to [graphs, width]."""
        if self.pooling == "mean":
            return mean_pool(graphs)
        return TopKPool(name="pool")(graphs, pool_ratio)

    def temporal_encoding(self, sequences: Lanes) -> jax.Array:
        """Encodes the gaps between events as [slots, width]."""
        return SampledLstm(self.lstm_width, name="lstm")(sequences)

    @nn.compact
    def __call__(self, embedded: jax.Array | None, inputs: Inputs) -> dict[str, jax.Array]:
        """Returns every layer's output by name; "output" is [slots], not yet clamped at 0.

        Args:
            embedded: [max_nodes, embedding_size], or None without the graph encoder.
        """
        layers = {}
        if inputs.graphs is not None:
            graphs = inputs.graphs._replace(nodes=embedded)
            for layer in self.graph_layers():
                graphs = layer(graphs)
                layers[str(layer.name)] = graphs.nodes
            layers["h_g"] = self.graph_encoding(graphs, inputs.pool_ratio)[:-1]
        if inputs.lanes is not None:
            layers["h_t"] = self.temporal_encoding(inputs.lanes)
        joined = jnp.concatenate([layers[n] for n in ("h_g", "h_t") if n in layers], axis=1)
        layers["hidden"] = nn.relu(nn.Dense(self.mlp_width, name="hidden")(joined))
        layers["output"] = nn.Dense(1, name="output")(layers["hidden"])[:, 0]
        return layers


@dataclasses.dataclass(frozen=True, kw_only=True)
class SageLstmExamples(NodeExamples):
    """Cascades with a node for each event. Without `rows`, there is no graph encoder.

    Attributes:
        parent: [events].
        gaps: [events, 1] time since the event before as a fraction of the window, or None.
    """

    parent: np.ndarray
    gaps: np.ndarray | None
    pool_ratio: float

    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Inputs:
        graphs = ratio = lanes = None
        if self.rows is not None:
            graphs = pack_graphs(packing, self.parent[node])
            ratio = np.full(plan.shape[:-1], self.pool_ratio, np.float32)
        if self.gaps is not None:
            starts = self.offsets[plan]
            lanes = pack_sampled(self.gaps, starts, packing.sizes, max_total=packing.capacity)
        return Inputs(graphs, ratio, lanes)
