"""The paper's model and its variants, from cascades to forecasts."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from cascade_jax.data import vocabulary
from cascade_jax.data.batching import EMPTY
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, observe
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.registry import Fit
from cascade_jax.models.sage_lstm import SageLstm, SageLstmExamples
from cascade_jax.training import dispatch, loop
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights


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
    oldest_age: ClassVar[None] = None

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
        random = np.random.default_rng(config.seed)
        embedding = embedded = None
        if model.network.pooling:
            shape = (vocabulary.table_rows(users), fields.embedding_size)
            embedding = random.standard_normal(shape, np.float32)
            embedded = embedding[:2]
        one = observe(train.events, train.window[0], np.inf, np.array([0]))
        inputs = (
            dataclasses.replace(model, users=users[:0])
            .encode(one)
            .collate(np.array([EMPTY]), 2)
            .inputs
        )
        params = initial_params(model.network, random, embedded, inputs)
        return cls(config, users, Weights(params, embedding))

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
    def fit(cls, config: ConfigDict, dataset: Dataset, run: loop.Run) -> Fit:
        """Trains, and keeps the weights that did best on validation."""
        model = cls.initial(config, dataset.train)
        weights, history = loop.Trainer(model.task(dataset), model.weights, config, run).fit()
        model = cls(config, model.users, weights)
        return Fit(model, model.predict(dataset.validation), history)

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates growth from the trained window."""
        return Estimate.of(dispatch.predict(self.network, self.weights, self.encode(cascades)))

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {"users": self.users, **self.weights._asdict()}

    @classmethod
    def from_tree(cls, config: ConfigDict, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return cls(config, tree["users"], Weights(tree["params"], tree["embedding"]))
