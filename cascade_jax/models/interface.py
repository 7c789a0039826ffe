"""What a model is: a class that is fitted to a data set, and estimates the growth of examples.

The examples are `Cascades`, or for a daily model `Windows`. They hold nothing later than the
moment of their forecast. Models know nothing of files, intervals or scores: the pipeline makes a
predictive distribution from a model's estimates and its errors on validation.
"""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from cascade_jax.config import Config, ModelConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import Calibration, ErrorModel, Examples
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import stored
from cascade_jax.models.features import questions
from cascade_jax.models.features.reasons import Reasons
from cascade_jax.training.history import History
lazy from cascade_jax.training.loop import Run

_MOST_TO_CALIBRATE = 2500


class Model(abc.ABC):
    """A fitted model.

    Attributes:
        section: The dataclass of its own fields, which are `config.model`.
    """

    section: ClassVar[type[ModelConfig]] = ModelConfig

    @classmethod
    @abc.abstractmethod
    def fit(cls, config: Config, dataset: Any, run: Run) -> Fit:
        """Learns from `dataset.train`, and chooses on `dataset.validation`."""

    @abc.abstractmethod
    def predict(self, examples: Any) -> Estimate:
        """Estimates the growth of at least one example, each whatever the others are."""

    @property
    def reads(self) -> Sequence[str]:
        """The groups of `cascades.events.context` that it reads, which are stored with it."""
        return ()

    def explain(self, examples: Any) -> tuple[Estimate, dict[str, np.ndarray]]:
        """What `predict` gives, and any columns [examples] to add to a forecast, by name."""
        return self.predict(examples), {}

    def to_tree(self) -> dict[str, Any]:
        """Everything to store: nested dicts of arrays, JSON values and `names.Names`.

        A dataclass need not override this or `from_tree`; `stored` says how its fields are kept.
        """
        return stored.to_tree(self)

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return stored.from_tree(cls, tree, config)


@runtime_checkable
class AnyAge(Protocol):
    """A model of cascades that is not tied to the window and horizon that it was trained on."""

    @property
    def oldest_age(self) -> float:
        """It serves any age up to this, and any horizon up to its own."""

    @property
    def tick(self) -> float:
        """The step of its training data's clock, such as a day; 0 if it has none that matters."""


@runtime_checkable
class Explained(Protocol):
    """A model of cascades that can say why."""

    def reasons(self, cascades: Cascades) -> Reasons: ...


type Calibrations = dict[tuple[int, ...], Calibration]


@dataclasses.dataclass(frozen=True)
class Fit:
    """What fitting gives.

    Attributes:
        calibrate: Gives calibrations by what is known of the examples beyond their past; see
            `Windows.known`. Given True, they may use the test set too, and are for after `refit`.
        refit: Given a `Run`, learns from the test set too, with the choices that were made.
            Without it, the model is fitted anew to `dataset.shifted()`.
    """

    model: Model
    calibrate: Callable[[bool], Calibrations]
    validation_msle: float
    history: History = dataclasses.field(default_factory=History)
    refit: Callable[[Any], Model] | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: Dataset,
        estimate: Estimate,
        sample: questions.Sample | None = None,
        **rest: Any,
    ) -> Self:
        """Calibrates a model of cascades.

        Args:
            estimate: Of `dataset.validation`, made before learning from it. Estimates of the same
                cascades at other ages may follow, given the `sample` of all.
            rest: `history` and `refit`.
        """
        rows = dataset.validation_rows
        held_out = sample or questions.configured(dataset, rows)
        if estimate.mean.shape != held_out.rows.shape or np.isnan(estimate.mean).any():
            raise UserError(
                f"{type(model).__name__} must estimate a number for each of the "
                f"{len(held_out.rows):,} examples, and gave NaN or another shape, "
                f"{estimate.mean.shape}."
            )

        def calibrate(refitted: bool) -> Calibrations:
            parts, learnt = [(held_out, estimate)], np.append(dataset.train_rows, rows)
            if refitted and len(later := dataset.rows[~np.isin(dataset.rows, learnt)]):
                parts.append(_at_test(model, dataset, later, any_age=sample is not None))
                learnt = dataset.rows
            return {(): _error_model(dataset, parts, dataset.reached(learnt))}

        score = msle(estimate.mean[: len(rows)], held_out.log2_growth[: len(rows)])
        return cls(model, calibrate, score, **rest)


def _at_test(
    model: Model, dataset: Dataset, rows: np.ndarray, *, any_age: bool
) -> tuple[questions.Sample, Estimate]:
    """Asks about some of cascades [rows], which the model has not seen."""
    rows = rows[:: len(rows) // _MOST_TO_CALIBRATE + 1]
    sample = questions.configured(dataset, rows)
    if any_age:
        random, count = np.random.default_rng(0), min(4 * len(rows), _MOST_TO_CALIBRATE)
        sample = questions.draw(dataset, rows, count, random, recency=1).after_configured(
            dataset, rows
        )
    return sample, sample.estimates(model, dataset)


def _error_model(
    dataset: Dataset, parts: list[tuple[questions.Sample, Estimate]], reached: float
) -> ErrorModel:
    # A part's bias is left out. The model goes on to learn from it, and a distribution that was
    # centred too high could fit only by a heavy upper tail.
    samples = [sample for sample, _ in parts]
    estimates = [
        x._replace(mean=x.mean * (sample.log2_growth.sum() + 10) / (x.mean.sum() + 10))
        for sample, x in parts
    ]
    every = slice(None, None, sum(len(x.rows) for x in samples) // (4 * _MOST_TO_CALIBRATE) + 1)
    rows, window, horizon, truth = (np.concatenate(x)[every] for x in zip(*samples, strict=True))
    estimate = Estimate(*(np.concatenate(x)[every] for x in zip(*estimates, strict=True)))
    examples = Examples(window, horizon, dataset.events.size_before(window, rows))
    known = dataset.window, reached if reached < dataset.horizon else None
    return ErrorModel.fit(estimate, examples, truth, len(np.unique(rows)), *known)
