"""The paper's model written the usual PyTorch and PyG way. It shares no layer with the JAX one."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from cascade_jax.config.models import PaperConfig
from cascade_jax.data.events import Cascades
from cascade_jax.data.ragged import ranges
from cascade_jax.reference.pyg import SAGEConv, SelectTopK, global_max_pool, global_mean_pool

POSITIONS = sorted({n * 10**m for n in range(1, 11) for m in range(3)})


class TwinBatch(NamedTuple):
    """Cascades as one disjoint graph, and their gaps padded to the longest.

    Attributes:
        users: [nodes] embedding rows.
        edge_index: [2, edges].
        graph: [nodes] each node's cascade.
        gaps: [cascades, steps, 1], ending at the last position that is read.
        sizes: [cascades].
        target: [cascades] log2(growth + 1).
    """

    users: torch.Tensor
    edge_index: torch.Tensor
    graph: torch.Tensor
    gaps: torch.Tensor
    sizes: torch.Tensor
    target: torch.Tensor


def collate(
    cascades: Cascades, rows: np.ndarray, members: np.ndarray, device: str = "cpu"
) -> TwinBatch:
    """Batches the cascades `members` [batch], whose participants have embedding `rows` [events]."""
    events = cascades.events
    starts = events.offsets[members]
    sizes = events.offsets[members + 1] - starts
    event = ranges(starts, sizes)
    graph = np.repeat(np.arange(len(members)), sizes)
    position = event - starts[graph]
    child = np.flatnonzero(position)
    parent = child - position[child] + events.parent[event[child]]
    gaps = np.zeros((len(members), sizes.max(), 1), np.float32)
    gap = events.age[event[child]] - events.age[event[child] - 1]
    gaps[graph[child], position[child], 0] = gap / cascades.window[members][graph[child]]
    arrays = (
        rows[event].astype(np.int64),
        np.stack([np.concatenate([parent, child]), np.concatenate([child, parent])]),
        graph,
        gaps[:, : max(p for p in POSITIONS if p <= gaps.shape[1])],
        sizes,
        np.log2(cascades.growth[members] + 1.0).astype(np.float32),
    )
    return TwinBatch(*(torch.from_numpy(array).to(device) for array in arrays))


class SageLayer(nn.Module):
    """PyG's SAGEConv over sigmoid messages, since its own projection uses ReLU."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.message = nn.Linear(features, width)
        self.conv = SAGEConv((width, features), width, aggr="max", bias=False)

    def forward(self, nodes: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        """Maps [nodes, features] to [nodes, width]."""
        return self.conv((self.message(nodes).sigmoid(), nodes), edge_index).sigmoid()


class Twin(nn.Module):
    """`sage_lstm` or one of its variants, as `config.model` says."""

    positions: torch.Tensor

    def __init__(self, model: PaperConfig, *, num_rows: int, sparse: bool = True) -> None:
        super().__init__()
        self.graph = model.name != "vtemporal"
        self.top_k = model.name in ("sage_lstm", "vgraph")
        self.temporal = model.name in ("sage_lstm", "vtemporal")
        if self.graph:
            self.embedding = nn.Embedding(num_rows, model.embedding_size, sparse=sparse)
            self.sage_1 = SageLayer(model.embedding_size, model.graph_width)
            self.sage_2 = SageLayer(model.graph_width, model.graph_width)
        if self.top_k:
            # PyG reads a ratio of 1 as "one node"; a count beyond any size keeps them all.
            ratio = model.pool_ratio if model.pool_ratio < 1 else 2**31
            self.pool = SelectTopK(model.graph_width, ratio)
        if self.temporal:
            self.lstm = nn.LSTM(1, model.lstm_width, batch_first=True)
            # Training both of torch's biases would move their sum twice as far as Flax's one.
            self.lstm.get_parameter("bias_ih_l0").requires_grad_(False)
            self.alpha = nn.Parameter(torch.empty(len(POSITIONS)))
            self.register_buffer("positions", torch.tensor(POSITIONS), persistent=False)
        features = self.graph * model.graph_width + self.temporal * model.lstm_width
        self.hidden = nn.Linear(features, model.mlp_width)
        self.output = nn.Linear(model.mlp_width, 1)
        # The JAX model's rule. Torch's own weights are smaller, and train to a worse score.
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            elif not name.startswith("embedding"):
                nn.init.normal_(parameter, std=parameter.shape[-1] ** -0.5)

    def forward(self, batch: TwinBatch) -> dict[str, torch.Tensor]:
        """Returns every layer's output by name; "output" is [cascades], not yet clamped at 0."""
        layers = {}
        count = len(batch.sizes)
        if self.graph:
            layers["sage_1"] = self.sage_1(self.embedding(batch.users), batch.edge_index)
            nodes = layers["sage_2"] = self.sage_2(layers["sage_1"], batch.edge_index)
            if self.top_k:
                kept = self.pool(nodes, batch.graph)
                gated = nodes[kept.node_index] * kept.weight[:, None]
                layers["h_g"] = global_max_pool(gated, batch.graph[kept.node_index], count)
            else:
                layers["h_g"] = global_mean_pool(nodes, batch.graph, count)
        if self.temporal:
            outputs, _ = self.lstm(batch.gaps)
            used = sum(position <= outputs.shape[1] for position in POSITIONS)
            positions = self.positions[:used]
            weights = self.alpha[:used] * (positions <= batch.sizes[:, None])
            layers["h_t"] = (outputs[:, positions - 1] * weights[..., None]).sum(dim=1)
        joined = torch.cat([layers[name] for name in ("h_g", "h_t") if name in layers], dim=1)
        layers["hidden"] = self.hidden(joined).relu()
        layers["output"] = self.output(layers["hidden"])[:, 0]
        return layers
