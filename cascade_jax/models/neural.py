"""What the networks that are tied to one window share, from cascades to forecasts."""

import abc
import dataclasses
import functools
import math
from typing import Annotated, Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.config import Config, resolve
from cascade_jax.config.models import EmbeddingConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, observe
from cascade_jax.data.names import Names
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import vocabulary
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.stored import INLINE
from cascade_jax.training import dispatch, loop
from cascade_jax.training.batching import EMPTY
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights


class Regressor(nn.Module):
    """A module whose call gives layers by name; "output" is [slots] log2(growth + 1)."""

    @nn.nowrap
    def outputs(self, params: Any, embedded: jax.Array | None, inputs: Any) -> jax.Array:
        """[slots] log2(growth + 1), not yet clamped at 0."""
        layers: Any = self.apply({"params": params}, embedded, inputs)
        return layers["output"]

    @nn.nowrap
    def losses(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """[slots] squared error on the log scale."""
        return jnp.square(outputs - target)


@dataclasses.dataclass(frozen=True)
class NeuralModel(Model):
    """A `Regressor` with its weights.

    Attributes:
        config: The run's config.
        users: [users] user i has embedding row i + 1, and row 0 serves all others.
        weights: The embedding may have spare rows at its end.
    """

    config: Config
    users: Names
    weights: Annotated[Weights, INLINE]

    @property
    @abc.abstractmethod
    def network(self) -> Any:
        """The `Regressor`."""

    @abc.abstractmethod
    def encode(self, cascades: Cascades) -> Any:
        """Prepares `Examples`: a dataclass whose `rows`, if it has any, are embedding rows."""

    def first_embedding(self, random: np.random.Generator, shape: tuple[int, int]) -> Any:
        """The embedding before training, or None for a network without one."""
        return random.standard_normal(shape, np.float32)

    def perturb(self, train: Any, epoch: int) -> Any:
        """An epoch's training examples."""
        if self.weights.embedding is None:
            return train
        rate, seed = self.config.model.user_dropout, self.config.seed
        rows = vocabulary.drop_users(train.rows, rate=rate, seed=seed, epoch=epoch)
        return dataclasses.replace(train, rows=rows)

    @classmethod
    def initial(cls, config: Config, train: Cascades) -> Self:
        """The untrained model, with its vocabulary taken from the training cascades."""
        fields, users, embedding = config.model, train.events.users[:0], None
        blank, random = cls(config, users, Weights(None, None)), np.random.default_rng(config.seed)
        if isinstance(fields, EmbeddingConfig):
            users = vocabulary.build_vocabulary(train.events, min_count=fields.min_user_count)
            shape = (vocabulary.table_rows(users), fields.embedding_size)
            embedding = blank.first_embedding(random, shape)
        one = observe(train.events, train.window[0], np.inf, np.array([0]))
        inputs = blank.encode(one).collate(np.array([EMPTY]), 2).inputs
        embedded = None if embedding is None else embedding[:2]
        params = initial_params(blank.network, random, embedded, inputs)
        return cls(config, users, Weights(params, embedding))

    def task(self, dataset: Dataset, train: Any = None) -> loop.Task:
        """What the shared loop is to learn; `train` saves encoding the training cascades."""
        train = train or self.encode(dataset.train)
        return loop.Task(
            network=self.network,
            examples=lambda epoch: self.perturb(train, epoch),
            validation=self.encode(dataset.validation),
            score=lambda outputs: msle(outputs, dataset.validation.log2_growth),
        )

    @classmethod
    def prepare(cls, config: Config, dataset: Dataset) -> tuple[Self, loop.Task]:
        """The model that training starts from, and its task."""
        model = cls.initial(config, dataset.train)
        return model, model.task(dataset)

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: loop.Run) -> Fit:
        """Trains, and keeps the weights that did best on validation."""
        model, task = cls.prepare(config, dataset)
        weights, history = loop.Trainer(task, model.weights, config, run).fit()
        model = dataclasses.replace(model, weights=weights)

        def refit(run: loop.Run) -> NeuralModel:
            model, task = cls.prepare(config, dataset.unsplit())
            epochs = math.ceil(history.best["epoch"])
            trainer = loop.Trainer(
                dataclasses.replace(task, validation=None),
                model.weights,
                resolve(config, {"train.max_epochs": epochs}),
                run.stage(f"refit_{epochs}"),
            )
            return dataclasses.replace(model, weights=trainer.fit()[0])

        return Fit.of(
            model, dataset, model._estimate(task.validation), history=history, refit=refit
        )

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates growth from the trained window."""
        return self._estimate(self.encode(cascades))

    @functools.cached_property
    def _on_device(self) -> Weights:
        """Copying a million users' embeddings takes longer than a small forecast."""
        return dispatch.placed(self.weights)

    def _estimate(self, examples: Any) -> Estimate:
        return Estimate.of(dispatch.predict(self.network, self._on_device, examples))
