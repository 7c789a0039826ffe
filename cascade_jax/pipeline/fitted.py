"""What `fit` and `load` return. See docs/reference/python.md."""

import dataclasses
import logging
import os
from collections.abc import Iterable
from typing import Any

from etils import epath
lazy import pandas as pd

from cascade_jax import _files
from cascade_jax.data.tabular import inputs
from cascade_jax.evaluation.distribution import COVERAGE
from cascade_jax.pipeline import assessment, backtesting, forecasting, provenance
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.storage.workdir import Workdir
lazy from cascade_jax.pipeline import whatif
lazy from cascade_jax.reporting import outputs
lazy from cascade_jax.reporting.report import render

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Fitted:
    """A trained model, with the `metrics` of metrics.json: scores on what fitting held out.

    Its methods' `fields` are `columns`, `items`, `tweets`, `time_unit` and `end`, as in `fit`.
    Those of `predict` and `backtest` are also `scheduler` and `scratch`.
    """

    trained: Trained
    metrics: dict[str, Any]

    def __repr__(self) -> str:
        config = self.trained.config
        span = f"window={config.data.window!r}, horizon={config.data.horizon!r}"
        return f"{type(self).__name__}({config.model.name!r}, {span})"

    def save(self, path: epath.PathLike) -> None:
        """Writes a workdir that `load` and the commands open. Another run's is refused."""
        workdir = Workdir(path)
        with workdir.claimed(self.trained.config, self.trained.fingerprint):
            workdir.write_results(self.trained.to_tree(), self.metrics)

    def predict(
        self,
        events: inputs.Source,
        *,
        threshold: float | str | None = None,
        horizon: Any = None,
        ahead: Any = None,
        curve: bool = False,
        quantiles: Any = None,
        explain: bool = False,
        now: Any = None,
        age: Any = None,
        coverage: float = COVERAGE,
        cutoff: float | None = None,
        adapt: bool = True,
        report: epath.PathLike | None = None,
        promotion: Any = None,
        **fields: Any,
    ) -> pd.DataFrame:
        """Forecasts every cascade or item, in order of first appearance.

        Args:
            events: A path or a DataFrame.
            threshold: Adds `p_exceed`, the chance of reaching this size or number of views by the
                horizon, or a multiple of a cascade's size so far, as in "2x".
            horizon: The age that growth runs to, if not the trained one, or a list of them.
            ahead: In place of `horizon`, a span from the moment of the forecast, or a list of them.
            curve: Gives a row for each of a grid of ages up to the horizon.
            quantiles: Probabilities, as in `[0.05, 0.5]`, which add `growth_q0.05` and so on.
            explain: Adds `reasons`: what most raises or lowers each forecast.
            now: The moment of the forecast, or "now"; by default, where the events stop. For daily
                series, the last day observed, or "latest" for each item's; by default the window's.
            age: In place of `now`, one age for all.
            coverage: The share of outcomes that intervals should hold.
            cutoff: Adds `alert`, true where the chance of the threshold is at least this. A loaded
                model takes the one in its workdir, if the `backtest` command has left one.
            adapt: False keeps it from adapting to the input, or giving way where it is far off.
            report: An .html file to write the watch-list to.
            promotion: For daily series, a table of the shares to come, or of the tweets, or a list
                of both. Without it the forecast uses the past alone.

        Returns:
            `cascade,status,age,observed,growth,growth_low,growth_high,size,growth_mean`, or
            `item,views,views_low,views_high,views_mean`.
        """
        question = Question(
            horizon=as_text(horizon),
            ahead=as_text(ahead),
            curve=curve,
            quantiles=as_text(quantiles),
            explain=explain,
            now=as_text(now),
            age=as_text(age),
            coverage=coverage,
            threshold=threshold,
            cutoff=cutoff,
            adapt=adapt,
            promotion=promotion,
        )
        fields["end"] = as_text(fields.get("end"))
        self._check_outputs(events, fields, page=report)
        found = forecasting.forecast(
            self.trained, events, question, for_page=bool(report), **fields
        )
        if report:
            outputs.write_page(found.page(), report)
        return found.table.to_pandas()

    def backtest(
        self,
        events: inputs.Source | None = None,
        *,
        threshold: float | str | None = None,
        every: Any = None,
        false_alarms: float | None = None,
        horizon: Any = None,
        ahead: Any = None,
        adapt: bool = True,
        output: epath.PathLike | None = None,
        report: epath.PathLike | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Replays a history, and finds which alerts would have been raised, and how early.

        Args:
            events: The history, less what the model learnt from. By default the run's own test
                period, which is read again from the training file.
            threshold: The size to be warned of; for daily series, the views within `ahead` days.
            every: The time between checks, as in "10min". By default, one that suits the horizon.
            false_alarms: How many a day to accept, which sets the recommended cut-off.
            horizon: For cascades, the age by which to reach the threshold, if not the trained one.
            ahead: For daily series, the span if not the trained one.
            adapt: As in `predict`.
            output: A table to write `cascade,reached_at,alerted_at` to.
            report: An .html file to write.

        Returns:
            What backtest.json would hold. Its `cutoff` is for `predict`.
        """
        question = Question(
            horizon=as_text(horizon), ahead=as_text(ahead), threshold=threshold, adapt=adapt
        )
        self._check_outputs(events, fields, table=output, page=report)
        fields |= {"end": as_text(fields.get("end")), "false_alarms": false_alarms}
        found = backtesting.backtest(self.trained, events, question, every=as_text(every), **fields)
        if report:
            outputs.write_page(found.page(), report)
        if output:
            outputs.write_table(found.alerts, output)
        return found.scores

    def _check_outputs(self, events: Any, fields: dict[str, Any], **named: Any) -> None:
        if any(x is not None for x in named.values()):
            trained, sources = self.trained, [events, fields.get("items"), fields.get("tweets")]
            outputs.check_outputs(
                provenance.protected(trained.config, trained.workdir, *sources), **named
            )

    def evaluate(
        self,
        events: inputs.Source | None = None,
        *,
        report: epath.PathLike | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Scores the model and its baselines.

        Args:
            events: What is complete in them is scored, but for what the model learnt from. By
                default the run's own test set is, which is read again from the training file.
            report: An .html file to write.
            fields: For cascades also `threshold`, a size or a multiple as in "2x" whose chance is
                scored too, and `observed`, to ask that on reaching this size and not at the window;
                and `age`, to forecast from that age.
        """
        self._check_outputs(events, fields, page=report)
        fields |= {name: as_text(fields.get(name)) for name in ("end", "age")}
        scored, scores = assessment.assess(self.trained, events, **fields)
        if report:
            page = render(scored, scores, self.metrics.get("curve", []))
            _files.write_bytes(epath.Path(report).expanduser(), page.encode())
        return scores


class FittedModel(_Fitted):
    """A model of cascades."""


class FittedDailyModel(_Fitted):
    """A model of daily series."""

    def predict(self, series: inputs.Source, **options: Any) -> pd.DataFrame:  # type: ignore[override]
        return super().predict(series, **options)

    def evaluate(self, series: inputs.Source | None = None, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        return super().evaluate(series, **options)

    def backtest(self, series: inputs.Source | None = None, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        return super().backtest(series, **options)

    def whatif(
        self,
        measure: str,
        series: inputs.Source | None = None,
        *,
        promotion: Any = None,
        users: inputs.Source | None = None,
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
        found = whatif.answer(self.trained, question, series, promotion, users, **fields)
        logger.info(found.summary)
        if plot is not None:
            found.plot(plot)
        return found.table.to_pandas()


def as_text(value: Any) -> str:
    """A setting as a flag would give it. None is empty, and a timedelta is in seconds."""
    if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike):
        return "".join(f"{as_text(x)}," for x in value)  # A list of one is still a list.
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
    return "" if value is None else str(value)
