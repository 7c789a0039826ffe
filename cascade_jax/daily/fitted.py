"""The Python interface to a model of daily series. See docs/python.md."""

import dataclasses
import logging
from typing import Any

import numpy as np
from etils import epath
lazy import pandas as pd

from cascade_jax import fitted
from cascade_jax.daily import forecasting, scores
from cascade_jax.daily.inputs import read_new
from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Series
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import load_dataset
from cascade_jax.data.events import reading
from cascade_jax.errors import UserError
from cascade_jax.evaluation.metrics import COVERAGE
from cascade_jax.pipeline import provenance
from cascade_jax.pipeline.question import Question
from cascade_jax.reporting import outputs
lazy from cascade_jax.pipeline import whatif
lazy from cascade_jax.reporting.daily_report import render

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FittedDailyModel(fitted.Fitted[TrainedDaily]):
    """What `fit` and `load` return for daily series.

    Every method takes the `fields` `columns`, `items`, `tweets` and `time_unit`, as `fit` does.
    """

    def predict(
        self,
        series: reading.Source,
        *,
        promotion: Any = None,
        now: Any = None,
        age: Any = None,
        horizon: Any = None,
        threshold: float | None = None,
        coverage: float = COVERAGE,
        **fields: Any,
    ) -> pd.DataFrame:
        """Forecasts every item's views from the window to the horizon.

        Args:
            series: A path or a DataFrame.
            promotion: A table of the shares to come, or of the tweets, or a list of both. Without
                it the forecast uses the past alone.
            now: Forecasts the days after this one instead; "latest" is each item's last.
            age: In place of `now`, how many of each item's days come before the forecast.
            horizon: Can only be the trained one.
            threshold: Adds `p_exceed`, the chance of at least so many views.
            coverage: The share of outcomes that intervals should hold.

        Returns:
            `item,views,views_low,views_high`, in order of first appearance.
        """
        horizon, now, age = map(fitted.as_text, (horizon, now, age))
        question = Question(
            horizon=horizon, now=now, age=age, coverage=coverage, threshold=threshold
        )
        given = _reading(fields)
        return forecasting.forecast(self.trained, series, question, promotion, **given).to_pandas()

    def evaluate(
        self,
        series: reading.Source | None = None,
        *,
        report: epath.PathLike | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Scores the model and its baselines, with future promotion and without.

        Args:
            series: Its complete windows are scored, but for those that the model learnt from. By
                default the run's own test set is, which is read again from the training file.
            report: An .html file to write.
        """
        fitted.check_report(report)
        fields = {name: x for name, x in fitted.given(fields).items() if not _is_blank(x)}
        if refused := sorted(set(fields) & {"threshold", "observed"}):
            raise UserError(f"Daily series are not scored on --{refused[0]}. Leave it out.")
        _reading(fields)
        if series is None and fields:
            raise UserError(f"--{min(fields)} describes --input. Give that too, or neither.")
        if series is None:
            trained, windows = self.trained.scored or self.trained, self._test_set()
            seen = np.zeros(len(windows), bool)
        else:
            read = read_new(self.trained, series, **fields)
            windows = self._complete(read)
            trained, seen = fitted.fairly_scored(
                self.trained, lambda model: model.has_seen(read, windows), "windows"
            )
        scored = scores.Scored(trained, windows.take(np.flatnonzero(~seen)))
        found = scored.scores | {
            "source": fitted.name_of(series, "the run's own test set"),
            "seen_in_training": int(seen.sum()),
        }
        if report is not None:
            fitted.write_report(report, render(scored, found, self.metrics.get("curve", [])))
        return found

    def _test_set(self) -> Windows:
        config = self.trained.config
        test = provenance.read_training(config, self.fingerprint, self.workdir, load_dataset).test
        if len(test) == 0:
            raise UserError("Training held nothing out. Name series to score with --input.")
        return test

    def _complete(self, series: Series) -> Windows:
        windows, removed = daily_dataset.complete_windows(series, *self.trained.span)
        summary = daily_dataset.selection_summary(len(series), removed)
        if len(windows) == 0:
            raise UserError(f"No item has {windows.horizon} days in a row to score. {summary}")
        logger.info(summary)
        return windows

    def whatif(
        self,
        measure: str,
        series: reading.Source | None = None,
        *,
        promotion: Any = None,
        users: reading.Source | None = None,
        plot: epath.PathLike | None = None,
        **fields: Any,
    ) -> pd.DataFrame:
        """Simulates the model from a fresh start. The results show correlation, not cause.

        Args:
            measure: "unseen", "promotion" or "loudness".
            series: The items to ask about. By default, some of the training file's.
            promotion: A schedule, as in `predict`. By default, one share on the first day.
            users: A table of `user,followers`, and perhaps `cohort`, whose loudness is wanted.
            plot: A .png, .svg or .pdf file to write.
            fields: Also `days`, `dose`, `day`, `baseline` and `simulations`.
        """
        own = {
            x.name: fields.pop(x.name)
            for x in dataclasses.fields(whatif.WhatIf)
            if x.name in fields
        }
        question = whatif.WhatIf(measure=measure, **own)
        if plot is not None:
            outputs.check_output(plot, suffixes=whatif.PLOT_SUFFIXES)
        found = whatif.answer(self.trained, question, series, promotion, users, **_reading(fields))
        logger.info(found.summary)
        if plot is not None:
            found.plot(plot)
        return found.table.to_pandas()


def _reading(fields: dict[str, Any]) -> dict[str, Any]:
    """The given ones of `fields`, which must all say how to read a table."""
    known = ("columns", "items", "tweets", "time_unit", "end")
    if unknown := sorted(set(fields) - set(known)):
        raise UserError(
            f"There is no option {unknown[0]!r}. Those for reading a table are {', '.join(known)}."
        )
    return fitted.given(fields)


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value
