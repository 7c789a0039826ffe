"""The layers of the paper's model, as Flax modules that can be lifted out and recombined.

Graph layers take any `jraph.GraphsTuple`. Sequence layers take padded arrays with their lengths, or
`Lanes`, the packed form that the built-in models train on. See docs/reference/layers.md.
"""

from cascade_jax.layers.graphsage import GraphSage
from cascade_jax.layers.lanes import Lanes, pack_lanes
from cascade_jax.layers.pooling import TopKPool, mean_pool
from cascade_jax.layers.temporal import POSITIONS, Lstm, SampledLstm

__all__ = [
    "POSITIONS",
    "GraphSage",
    "Lanes",
    "Lstm",
    "SampledLstm",
    "TopKPool",
    "mean_pool",
    "pack_lanes",
]
