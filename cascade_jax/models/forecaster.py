"""The default for users' data: a network and boosted trees, averaged, for any age and horizon."""

import concurrent.futures
import dataclasses
import math
from typing import Any, Self

import lightgbm
import numpy as np
from ml_collections import ConfigDict

from cascade_jax import settings
from cascade_jax.data.batching import EMPTY
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import questions
from cascade_jax.models.features import Prefixes, Views
from cascade_jax.models.frontier import Frontier, FrontierExamples
from cascade_jax.models.questions import Questions
from cascade_jax.models.registry import Fit
from cascade_jax.models.summaries import Summaries
from cascade_jax.models.trees import Rows, boost
from cascade_jax.training import dispatch, loop
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_VIEWS_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
_TREES = {
    "num_leaves": 24,
    "min_data_in_leaf": 150,
    "extra_trees": True,
    "feature_fraction": 0.3,
    "learning_rate": 0.08,
}


def _network(config: ConfigDict) -> Frontier:
    return Frontier(members=config.model.members, encoders=config.model.encoders)


def _blend(
    outputs: np.ndarray, from_trees: np.ndarray, offset: np.ndarray, share: float
) -> Estimate:
    """Joins the network's outputs [examples, members, 2] and the trees' [examples]."""
    mean, log_spread = outputs.mean(axis=1, dtype=np.float64).T
    mean = offset + (1 - share) * mean + share * from_trees
    return Estimate(np.maximum(mean, 0.0), np.exp(np.clip(log_spread, -3, 2)))


@dataclasses.dataclass(frozen=True)
class Forecaster:
    """See docs/models.md for the method."""

    config: ConfigDict
    summaries: Summaries
    params: Any
    booster: lightgbm.Booster
    oldest_age: float

    @classmethod
    def fit(cls, config: ConfigDict, dataset: Dataset, run: loop.Run) -> Fit:
        """Finds on validation how long to train, then trains that long on both parts."""
        course = _Course(config, dataset)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            boosting = pool.submit(course.boost)
            params, history = course.train(run)
            outputs = dispatch.predict(course.network, Weights(params, None), course.validation)
            params = course.train(run, epochs=round(history.best["epoch"]))[0]
        booster, from_trees = boosting.result()
        estimate = _blend(outputs, from_trees, course.validation_offset, config.model.tree_share)
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        count = len(dataset.validation_rows)
        return Fit(
            cls(config, course.summaries, params, booster, oldest),
            Estimate(*(column[:count] for column in estimate)),
            history,
            (Estimate(*(x[count:] for x in estimate)), course.held_out.log2_growth[count:]),
        )

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates each cascade's growth from its own window to its own horizon."""
        events = self.summaries.usable(cascades.events)
        window = np.maximum(cascades.window, self.summaries.window * questions.YOUNGEST)
        views = Views(Prefixes(events), np.arange(len(events)), window)
        matrix, offset = self.summaries.of(views, cascades.horizon)
        examples = FrontierExamples.of(views, matrix, offset)
        outputs = dispatch.predict(_network(self.config), Weights(self.params, None), examples)
        from_trees = np.asarray(self.booster.predict(matrix))
        return _blend(outputs, from_trees, offset, self.config.model.tree_share)

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "summaries": dataclasses.asdict(self.summaries),
            "params": self.params,
            "booster": self.booster.model_to_string(),
            "oldest_age": self.oldest_age,
        }

    @classmethod
    def from_tree(cls, config: ConfigDict, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        booster = lightgbm.Booster(model_str=tree["booster"])
        summaries = Summaries(**tree["summaries"])
        return cls(config, summaries, tree["params"], booster, tree["oldest_age"])


class _Course:
    """What the network and the trees learn from."""

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        self.config, self.dataset, self.network = config, dataset, _network(config)
        self.train_rows, self.validation_rows = dataset.train_rows, dataset.validation_rows
        self.count = max(config.model.views, len(dataset.train_rows))
        summaries = Summaries.choose(dataset, context=config.model.context)
        self.prefixes = Prefixes(summaries.usable(dataset.events))
        sample = self._draw(self.train_rows, self.count, stream=0)
        self.summaries = summaries.scaled_to(
            self._views(sample), sample.horizon, sample.log2_growth
        )
        exact = Questions.as_configured(dataset, dataset.validation_rows)
        self.held_out = exact.join(self._draw(self.validation_rows, self.count // 3, stream=1))
        self.validation = self._encode(self.held_out)
        self.validation_offset = self.held_out.log2_growth - self.validation.target

    def _draw(self, rows: np.ndarray, count: int, *, stream: int) -> Questions:
        random = np.random.default_rng([self.config.seed, stream, 2])
        return questions.draw(self.dataset, rows, max(count, 1), random)

    def _views(self, asked: Questions) -> Views:
        return Views(self.prefixes, asked.rows, asked.window)

    def _encode(self, asked: Questions) -> FrontierExamples:
        views = self._views(asked)
        matrix, offset = self.summaries.of(views, asked.horizon)
        return FrontierExamples.of(views, matrix, asked.log2_growth - offset)

    def boost(self) -> tuple[lightgbm.Booster, np.ndarray]:
        """The final trees, and held-out predictions [validation]."""
        asked = self._draw(self.train_rows, 2 * self.count, stream=2)
        matrix, offset = self.summaries.of(self._views(asked), asked.horizon)
        train = Rows(matrix, asked.log2_growth - offset)
        validation = Rows(self.validation.summaries, self.validation.target)
        return boost(train, validation, [_TREES], self.config.seed)

    def train(self, run: loop.Run, *, epochs: int = 0) -> tuple[Any, History]:
        """Trains the network until validation says stop, or for `epochs` on both parts."""
        fields = {
            "train.batch_size": self.config.train.batch_size * _VIEWS_PER_SLOT,
            "train.validations_per_epoch": 1,
        }
        rows, count = self.train_rows, self.count
        if epochs:
            rows = np.concatenate([rows, self.validation_rows])
            count = math.ceil(count * len(rows) / len(self.train_rows))
            fields |= {"train.max_epochs": epochs, "train.patience": epochs}
        stage = f"refit_{epochs}" if epochs else "select"
        run = dataclasses.replace(
            run,
            checkpoints=run.checkpoints and run.checkpoints / stage,
            label=f"{run.label} {'with validation data' if epochs else ''}".strip(),
        )
        truth = self.held_out.log2_growth
        task = loop.Task(
            network=self.network,
            examples=lambda epoch: self._encode(self._draw(rows, count, stream=3 + epoch)),
            validation=self.validation,
            score=lambda outputs: msle(
                outputs[..., 0].mean(axis=1) + self.validation_offset, truth
            ),
            keep_last=bool(epochs),
        )
        inputs = self.validation.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), inputs)
        config = settings.override(self.config, fields)
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history
