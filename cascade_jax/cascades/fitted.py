"""The Python interface to a model of cascades. See docs/python.md."""

import dataclasses
from typing import Any

from etils import epath
lazy import pandas as pd

from cascade_jax.cascades import assessment, forecasting
from cascade_jax.cascades.trained import Trained
from cascade_jax.data.events import reading
from cascade_jax.evaluation.metrics import COVERAGE
from cascade_jax.fitted import Fitted, as_text, check_report, given, write_report
from cascade_jax.pipeline.question import Question
lazy from cascade_jax.reporting.report import render


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FittedModel(Fitted[Trained]):
    """What `fit` and `load` return for cascades."""

    def predict(
        self,
        events: reading.Source,
        *,
        threshold: float | str | None = None,
        horizon: Any = None,
        now: Any = None,
        age: Any = None,
        coverage: float = COVERAGE,
        **fields: Any,
    ) -> pd.DataFrame:
        """Forecasts every cascade, in order of first appearance.

        Args:
            events: A path or a DataFrame.
            threshold: Adds `p_exceed`, the chance of reaching this size by the horizon, or a
                multiple of the size so far, as in "2x".
            horizon: The age that growth runs to, if not the trained one.
            now: The moment of the forecast. By default, where the events stop.
            age: In place of `now`, the age of all cascades.
            coverage: The share of outcomes that intervals should hold.
            fields: `columns`, `items`, `time_unit` and `end`, as in `fit`.

        Returns:
            `cascade,status,age,observed,growth,growth_low,growth_high,size`, and `p_exceed`.
        """
        question = Question(
            horizon=as_text(horizon),
            now=as_text(now),
            age=as_text(age),
            coverage=coverage,
            threshold=threshold,
        )
        forecast = forecasting.forecast(self.trained, events, question, **given(fields))
        return forecast.table.to_pandas()

    def evaluate(
        self,
        events: reading.Source | None = None,
        *,
        report: epath.PathLike | None = None,
        threshold: float | str | None = None,
        observed: int | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Scores the model and its baselines.

        Args:
            events: Its complete cascades are scored. By default the run's own test set is, which
                is read again from the training file.
            report: An .html file to write.
            threshold: Also scores the chance of reaching this size, or a multiple as in "2x".
            observed: Asks that when a cascade reaches this size, and not at the window.
            fields: `columns`, `items`, `time_unit` and `end`, as in `fit`.
        """
        check_report(report)
        fields |= {"threshold": threshold, "observed": observed}
        scored = assessment.assess(
            self.trained, self.fingerprint, self.workdir, events, **given(fields)
        )
        if report is not None:
            write_report(report, render(scored, self.metrics.get("curve", [])))
        return scored.scores
