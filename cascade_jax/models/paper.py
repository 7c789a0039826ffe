"""The paper's model and its variants, from cascades to forecasts."""

import dataclasses
import functools
from typing import Any, Self

import jax
import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from cascade_jax.data import vocabulary
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, observe
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.sage_lstm import SageLstm, SageLstmExamples
from cascade_jax.training import dispatch, loop
from cascade_jax.training.history import History
from cascade_jax.training.interface import Weights


@functools.partial(jax.jit, static_argnums=0)
def _initial_params(network: SageLstm, seed: int, embedded: Any, inputs: Any) -> Any:
    return network.init(jax.random.key(seed), embedded, inputs)["params"]


@dataclasses.dataclass(frozen=True)
class PaperModel:
    """`sage_lstm`, `vgraph`, `vgraph_mean` or `vtemporal`.

    Attributes:
        config: The run's config.
        users: [users] names; user i has embedding row i + 1, and row 0 serves all others.
        weights: The embedding may have spare rows at its end.
    """

    config: ConfigDict
    users: pa.Array
    weights: Weights

    @property
    def network(self) -> SageLstm:
        """The Flax module."""
        return SageLstm.from_config(self.config.model)

    @classmethod
    def initial(cls, config: ConfigDict, train: Cascades) -> Self:
        """The untrained model, with its vocabulary taken from the training cascades."""
        fields = config.model
        users = vocabulary.build_vocabulary(train.events, min_count=fields.min_user_count)
        model = cls(config, users, Weights(None, None))
        embedding = embedded = None
        if model.network.pooling:
            rows = vocabulary.table_rows(users)
            random = np.random.default_rng(config.seed)
            embedding = random.standard_normal((rows, fields.embedding_size), np.float32)
            embedded = embedding[:2]
        inputs = (
            model.encode(observe(train.events, 1.0, 1.0, np.array([0])))
            .collate(np.array([-1]), 2)
            .inputs
        )
        params = _initial_params(model.network, config.seed, embedded, inputs)
        return cls(config, users, Weights(jax.device_get(params), embedding))

    def encode(self, cascades: Cascades) -> SageLstmExamples:
        """Prepares cascades for the network."""
        network = self.network
        rows = vocabulary.embedding_rows(cascades.events, self.users) if network.pooling else None
        return SageLstmExamples.of(
            cascades, rows, temporal=network.temporal, pool_ratio=self.config.model.pool_ratio
        )

    def task(self, dataset: Dataset) -> loop.Task:
        """What the shared loop is to learn."""
        train = self.encode(dataset.train)

        def examples(epoch: int) -> SageLstmExamples:
            if train.rows is None:
                return train
            rate, seed = self.config.model.user_dropout, self.config.seed
            rows = vocabulary.drop_users(train.rows, rate=rate, seed=seed, epoch=epoch)
            return dataclasses.replace(train, rows=rows)

        return loop.Task(
            network=self.network,
            examples=examples,
            validation=self.encode(dataset.validation),
            score=lambda outputs: msle(outputs, dataset.validation.log2_growth),
        )

    @classmethod
    def fit(cls, config: ConfigDict, dataset: Dataset, run: loop.Run) -> tuple[Self, History]:
        """Trains, and keeps the weights that did best on validation."""
        model = cls.initial(config, dataset.train)
        weights, history = loop.Trainer(model.task(dataset), model.weights, config, run).fit()
        return cls(config, model.users, weights), history

    def predict(self, cascades: Cascades) -> np.ndarray:
        """[cascades] log2(growth + 1)."""
        return np.maximum(dispatch.predict(self.network, self.weights, self.encode(cascades)), 0.0)

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {"users": self.users, **self.weights._asdict()}

    @classmethod
    def from_tree(cls, config: ConfigDict, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return cls(config, tree["users"], Weights(tree["params"], tree["embedding"]))
