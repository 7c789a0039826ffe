"""The paper's model and its variants, from cascades to forecasts."""

from typing import Any

import numpy as np

from cascade_jax.config.models import PaperConfig
from cascade_jax.data.events import NO_PARENT, Cascades
from cascade_jax.models import vocabulary
from cascade_jax.models.neural import NeuralModel
from cascade_jax.models.paper.network import SageLstm, SageLstmExamples


class PaperModel(NeuralModel):
    """`sage_lstm`, `vgraph`, `vgraph_mean` or `vtemporal`."""

    section = PaperConfig

    @property
    def network(self) -> SageLstm:
        return SageLstm.from_config(self.config.model)

    def first_embedding(self, random: np.random.Generator, shape: tuple[int, int]) -> Any:
        """None without the graph encoder."""
        return super().first_embedding(random, shape) if self.network.pooling else None

    def encode(self, cascades: Cascades) -> SageLstmExamples:
        network, events = self.network, cascades.events
        gaps = np.diff(events.age, prepend=0.0) / np.repeat(cascades.window, events.sizes)
        gaps[events.parent == NO_PARENT] = 0.0
        return SageLstmExamples(
            offsets=events.offsets,
            target=cascades.log2_growth,
            rows=vocabulary.embedding_rows(events, self.users) if network.pooling else None,
            parent=events.parent,
            gaps=gaps.astype(np.float32)[:, None] if network.temporal else None,
            pool_ratio=self.config.model.pool_ratio,
        )
