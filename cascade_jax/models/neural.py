"""What the networks of cascades have in common.

A network is three classes. Its `NodeExamples` hold encoded cascades on the host and build batches,
its `Regressor` is the Flax module, and its `NeuralModel` ties both to the training loop.
"""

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
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import vocabulary
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.stored import INLINE
from cascade_jax.training import dispatch, loop
from cascade_jax.training.batching import EMPTY, Packing, round_up, slot_sizes
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import NO_ROW, Batch, Weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeExamples(abc.ABC):
    """Examples that each own a run of nodes. A subclass adds the columns that its network reads.

    Attributes:
        offsets: [examples + 1] into the nodes.
        target: [examples] the label.
        rows: [nodes] embedding rows, or None without embeddings.
    """

    offsets: np.ndarray
    target: np.ndarray
    rows: np.ndarray | None = None

    @functools.cached_property
    def num_nodes(self) -> np.ndarray:
        """[examples]."""
        return np.diff(self.offsets)

    @property
    def sizes(self) -> np.ndarray:
        """[examples] room that each needs in a batch."""
        return self.num_nodes

    def layout(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Packing:
        """Where the nodes go. `packing` has them end to end, and `node` [items] says which."""
        return packing

    @abc.abstractmethod
    def inputs(self, plan: np.ndarray, packing: Packing, node: np.ndarray) -> Any:
        """What the network reads, with the nodes where `layout` has put them."""

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]."""
        packing = Packing.of(slot_sizes(plan, self.num_nodes), max_nodes)
        node = packing.gather_index(self.offsets[plan])
        packing = self.layout(plan, packing, node)
        users = None if self.rows is None else packing.place(self.rows[node], NO_ROW, np.int32)
        target = self.target[plan].astype(np.float32)
        return Batch(self.inputs(plan, packing, node), users, target, plan != EMPTY)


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


def train_for(
    epochs: int, task: loop.Task, weights: Weights, config: Config, run: loop.Run
) -> Weights:
    """Trains without validation, for a number of epochs that an earlier stage has chosen."""
    task = dataclasses.replace(task, validation=None)
    return loop.Trainer(task, weights, resolve(config, {"train.max_epochs": epochs}), run).fit()[0]


@dataclasses.dataclass(frozen=True)
class NeuralModel(Model):
    """A `Regressor` with its weights. It forecasts from the window that it was trained on.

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
        """Prepares `Examples`: a dataclass, such as `NodeExamples`, with any embedding `rows`."""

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
            rows = round_up(len(users) + 1)  # Like vocabularies then share compiled programs.
            embedding = blank.first_embedding(random, (rows, fields.embedding_size))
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
            weights = train_for(epochs, task, model.weights, config, run.stage(f"refit_{epochs}"))
            return dataclasses.replace(model, weights=weights)

        estimate = model._estimate(task.validation)
        return Fit.of(model, dataset, estimate, history=history, refit=refit)

    def predict(self, cascades: Cascades) -> Estimate:
        return self._estimate(self.encode(cascades))

    @functools.cached_property
    def _on_device(self) -> Weights:
        """Copying a million users' embeddings takes longer than a small forecast."""
        return dispatch.placed(self.weights)

    def _estimate(self, examples: Any) -> Estimate:
        return Estimate.of(dispatch.predict(self.network, self._on_device, examples))
