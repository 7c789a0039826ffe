"""The paper's model and its variants, from cascades to forecasts."""

from typing import Any

import numpy as np

from cascade_jax.config.models import PaperConfig
from cascade_jax.data.events import Cascades
from cascade_jax.models import vocabulary
from cascade_jax.models.neural import NeuralModel
from cascade_jax.models.paper.network import SageLstm, SageLstmExamples


class PaperModel(NeuralModel):
    """`sage_lstm`, `vgraph`, `vgraph_mean` or `vtemporal`."""

    section = PaperConfig

    @property
    def network(self) -> SageLstm:
        """The Flax module."""
        return SageLstm.from_config(self.config.model)

    def first_embedding(self, random: np.random.Generator, shape: tuple[int, int]) -> Any:
        """None without the graph encoder."""
        return super().first_embedding(random, shape) if self.network.pooling else None

    def encode(self, cascades: Cascades) -> SageLstmExamples:
        """Prepares cascades for the network."""
        network = self.network
        rows = vocabulary.embedding_rows(cascades.events, self.users) if network.pooling else None
        return SageLstmExamples.of(
            cascades, rows, temporal=network.temporal, pool_ratio=self.config.model.pool_ratio
        )
