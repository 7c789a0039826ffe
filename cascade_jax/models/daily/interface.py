"""What models of daily series have in common.

Their examples are `Windows`: an item's observed days, with its shares and tweets (its promotion)
absent, known so far, or known up to the horizon. One model serves all of these settings. A model
that is also `Responsive` can say what any other promotion would bring.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from cascade_jax.config.models import DailyConfig
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset, evenly_spaced
from cascade_jax.evaluation.calibration import Days, ErrorModel
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.interface import Fit, Model

_MOST_TO_CALIBRATE = 4000


class DailyModel(Model):
    """Its examples are `Windows`, whose `known` is any of the training windows' `settings`."""

    section: ClassVar[type[DailyConfig]] = DailyConfig


def serves_any_age(model: object) -> bool:
    """Whether it serves shorter windows and other spans, and has `along` for several at once."""
    return getattr(model, "span", None) is not None


def at_several_ages(windows: Windows) -> list[Windows]:
    """Labelled windows as they are, and then some of them cut for other ages and spans."""
    window, ahead, horizon = windows.window, windows.ahead, windows.horizon
    cuts = [(0, ahead), (0, 7), (1, 3), (2, ahead), (3, 7), (window // 12, 7), (window // 9, ahead)]
    cuts += [
        (window // 6, horizon),
        (window // 3, ahead),
        (2 * window // 3, 1),
        (window // 3, 7),
        (window, 7),
    ]
    cuts = [(age, min(span, horizon - age)) for age, span in cuts if age <= window]
    first = np.flatnonzero(windows.skipped == windows.skipped.min())
    some = windows.take(first[evenly_spaced(len(first), _MOST_TO_CALIBRATE // 3)])
    whole = windows.take(evenly_spaced(len(windows), _MOST_TO_CALIBRATE))
    return [whole, *(some.recut(*x) for x in sorted(set(cuts) - {(window, ahead)}))]


def daily_fit(
    dataset: DailyDataset, model: Model, trial: Model, cases: Sequence[Windows] = (), **rest: Any
) -> Fit:
    """Calibrates a model, for each way that promotion may be known.

    Args:
        trial: The model before it learnt from the validation windows.
        cases: Those windows `at_several_ages`, if it serves them.
    """
    cases = cases or at_several_ages(dataset.validation)[:1]
    whole = cases[0]

    def calibration(known: Known) -> ErrorModel:
        asked = [(x, x.question(whole.as_for(known, x))) for x in cases]
        parts = [
            (trial.predict(question), Days.of(question), [case.log2_growth])
            for case, question in asked
            if question.as_for(question.known, whole) == known
        ]
        estimate, days, (truth,) = (
            map(np.concatenate, zip(*x, strict=True)) for x in zip(*parts, strict=True)
        )
        return ErrorModel.fit(Estimate(*estimate), Days(*days), truth, len(whole), whole.window)

    score = msle(trial.predict(whole.question(whole.past)).mean, whole.log2_growth)
    return Fit(model, lambda _: {x: calibration(x) for x in whole.settings}, score, **rest)


class Response(Protocol):
    """How some items would do from a fresh state, under any promotion."""

    def views(self, rows: np.ndarray, shares: np.ndarray, tweets: Tweets) -> np.ndarray:
        """[cases, days] daily views. Nothing after a day changes that day's.

        Args:
            rows: [cases] which item each case is about; repeats are allowed.
            shares: [cases, days]. Like `tweets`, ignored by a model that was trained without.
            tweets: A row for each case.
        """


@runtime_checkable
class Spreading(Response, Protocol):
    """A response that also knows how tweets bring on others."""

    def spread(self, rows: np.ndarray, seeds: Tweets, days: int, draws: np.ndarray) -> Tweets:
        """Simulates each case's tweets for `days` days from its `seeds`, which it includes.

        Args:
            rows: [cases] as in `views`.
            draws: [cases] integers; cases with the same one share their random numbers.
        """


@runtime_checkable
class Responsive(Protocol):
    """A model that can answer what-if questions."""

    def response(self, windows: Windows) -> Response:
        """For the items of `windows`, whose past or group decides their parameters and scale."""


def estimate_of(total: np.ndarray) -> Estimate:
    """From forecast totals [rows] in views."""
    return Estimate.of(np.log2(np.maximum(total, 0.0) + 1.0))
