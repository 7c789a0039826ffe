"""Forecasts of each item's coming views, as a table."""

import dataclasses
import itertools
import logging
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.daily import inputs
from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Series
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.daily.table import counted, name_some
from cascade_jax.data.daily.windows import Known, Windows, cut
from cascade_jax.data.events import reading
from cascade_jax.data.tabular import arrow
from cascade_jax.data.tabular.sources import Column, printable
from cascade_jax.errors import UserError
from cascade_jax.models.daily.interface import Measuring
from cascade_jax.pipeline.question import Question
from cascade_jax.reporting.tables import format_table

LATEST = "latest"

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class Asked:
    """The items that a model can serve, each cut where its forecast begins.

    Attributes:
        rows: [served] indices into the series.
        windows: [served] without labels, and with NaN for the shares that are not known.
        known: [served, 2] each one's `Known`.
    """

    rows: np.ndarray
    windows: Windows
    known: np.ndarray

    def by_setting(self) -> list[tuple[np.ndarray, Windows]]:
        """Positions [some] of those of which the same is known, and what a model may see."""
        found = []
        for known in np.unique(self.known, axis=0).tolist():
            some = np.flatnonzero((self.known == known).all(axis=1))
            found.append((some, self.windows.take(some).question(Known(*known))))
        return found


def ask(trained: TrainedDaily, series: Series, seen: np.ndarray, plan: inputs.Plan) -> Asked:
    """Cuts each item after its first `seen` [items] days, and says why any cannot be served."""
    window, horizon = trained.span
    everyone, skipped = np.arange(len(series)), seen - window
    young = (skipped < 0) | (series.recorded[1] < seen)
    gapped = ~young & np.isnan(series.block(series.views, everyone, skipped, window)).any(axis=1)
    reasons = {
        f"the model needs the {window} days before the forecast, and they have too few. One "
        "trained with a shorter data.window can serve them": young,
        f"some of the {window} days before the forecast are missing": gapped,
    }
    for reason, which in reasons.items():
        if which.any():
            names = name_some(series.items.ids, np.flatnonzero(which))
            logger.warning(
                f"No figures for {which.sum():,} of {len(series):,} ({names}): {reason}."
            )
    rows = np.flatnonzero(~(young | gapped))
    past = cut(series, rows, skipped[rows], window, window).limited(trained.known)
    shares = np.full((len(rows), horizon), np.nan)
    shares[:, : past.known.share_days] = past.shares
    has_past = [~np.isnan(shares[:, :window]).any(axis=1), past.tweet_days == window]
    known = np.stack(np.broadcast_arrays(*has_past), axis=1) * window

    def promise(stream: int, planned: np.ndarray) -> None:
        """Marks a stream's future as known for the `planned` [served] items."""
        name, lacking = plan._fields[stream], planned & (known[:, stream] < window)
        if len(rows) and not planned.any():
            raise UserError(
                f"The plan has no {name} for any of these items in the days that are forecast, "
                f"which begin with {series.day_name(rows[0], seen[rows[0]])} for "
                f"{name_some(series.items.ids, rows[:1])}. Count its days as the input does."
            )
        if lacking.any():
            raise UserError(
                f"Planned {name} are judged against past ones, which the input lacks for "
                f"{name_some(series.items.ids, rows[lacking])}. Give those too."
            )
        if not planned.all():
            names = name_some(series.items.ids, rows[~planned])
            logger.warning(f"The plan has no {name} for {names}: forecast from the past alone.")
        known[planned, stream] = horizon

    tweets = past.tweets
    if plan.shares is not None:
        coming, stated = inputs.planned_shares(plan.shares, series, seen, horizon - window)
        shares[:, window:], planned = coming[rows], stated[rows].sum(axis=1) > 0
        promise(0, planned)
        if left_out := np.count_nonzero(~stated[rows[planned]]):
            logger.warning(f"Days that the plan leaves out, taken to have no shares: {left_out:,}.")
    if plan.tweets is not None:
        ahead = plan.tweets.take(rows, seen[rows], horizon - window)
        promise(1, (plan.tweets.sizes[rows] > 0) & ahead.sizes.any())
        tweets = tweets.plus(ahead, window)
    own: dict[str, Any] = {"horizon": horizon, "tweet_days": horizon, "future_views": None}
    return Asked(rows, dataclasses.replace(past, shares=shares, tweets=tweets, **own), known)


def _days_seen(trained: TrainedDaily, series: Series, question: Question) -> np.ndarray:
    """[items] how many of its days come before each item's forecast."""
    (window, horizon), now = trained.span, str(question.now).strip()
    if (
        question.horizon != ""
        and daily_dataset.parse_days(str(question.horizon), "horizon") != horizon
    ):
        raise UserError(
            f"A model of daily series serves only its own horizon, here {horizon} days. Train "
            "another with data.horizon, or move the forecast with --now or --age."
        )
    if now == "" and question.age == "":
        if window and (older := int((series.recorded[1] > window).sum())):
            logger.info(
                f"The record of {counted(older, 'item')} runs past day {window}; the forecast "
                f"ignores the rest. For the {horizon - window} days after an item's last, add "
                f"--now={LATEST}."
            )
        return np.full(len(series), window)
    if window == 0:
        raise UserError(
            "A cold start forecasts an item's first days, so it takes no --now or --age."
        )
    if now == "":
        age = daily_dataset.parse_days(str(question.age), "age")
        if age > daily_cells.MAX_DAYS:
            raise UserError(f"--age is at most {daily_cells.MAX_DAYS:,} days, not {question.age}.")
        return np.full(len(series), age)
    if now.lower() == LATEST:
        return series.recorded[1]
    column = Column("day", arrow.from_texts([now]), lambda _: f"--now (a day, or {LATEST})")
    (day,), dated = daily_cells.read_days(column, comma_locale=False)
    if not dated:
        return np.full(len(series), day + 1 - series.first_number)
    if np.isnan(series.first_date).any():
        raise UserError("--now is a date, but the days are numbered. Give a number, or `start`.")
    return (day + 1 - series.first_date).astype(np.int64)


def forecast(
    trained: TrainedDaily,
    source: reading.Source,
    question: Question,
    promotion: Any = None,
    **fields: Any,
) -> pa.Table:
    """`item,views,views_low,views_high` and any further columns, with a row for each item."""
    if question.goal is not None and question.goal.relative:
        raise UserError("For daily series the threshold is a number of views, as in 10000.")
    series = inputs.read_new(trained, source, **fields)
    seen = _days_seen(trained, series, question)
    asked = ask(trained, series, seen, inputs.read_plan(trained, promotion, series, **fields))
    names = ["views", "views_low", "views_high", *["p_exceed"] * (question.goal is not None)]
    columns = {name: np.full(len(series), np.nan) for name in names}
    for some, windows in asked.by_setting():
        model, calibration = trained.model, trained.calibrations[windows.known]
        estimate, more = (
            model.measured(windows)
            if isinstance(model, Measuring)
            else (model.predict(windows), {})
        )
        figures = [estimate.growth, *calibration.interval(estimate, question.coverage)]
        if question.goal is not None:
            figures.append(calibration.chance_of_reaching(estimate, question.goal.sizes(some)))
        for name, values in itertools.chain(zip(names, figures, strict=True), more.items()):
            column = columns.setdefault(name, np.full(len(series), np.nan))
            column[asked.rows[some]] = np.round(values, 4)
    table = {"item": series.items.ids}
    table |= {name: arrow.from_numpy(x, np.isnan(x)) for name, x in columns.items()}
    if question.now != "" or question.age != "":
        blank, ahead = np.isnan(columns["views"]), asked.windows.ahead
        table["first_day"] = _days(series, seen, blank)
        table["last_day"] = _days(series, seen + ahead - 1, blank)
    return pa.table(table)


def _days(series: Series, day: np.ndarray, blank: np.ndarray) -> pa.Array:
    """[items] a day of each, as the input would write it."""
    if not series.dated:
        return arrow.from_numpy(day + series.first_number, blank)
    dates = np.nan_to_num(series.first_date + day).astype(np.int32)
    return arrow.from_numpy(dates, blank).cast(pa.date32()).cast(pa.string())


def summarise(trained: TrainedDaily, table: pa.Table, question: Question, top: int) -> str:
    """Lists the `top` items by their forecast, for the terminal."""
    (window, horizon), views = trained.span, arrow.to_numpy(table["views"], np.nan)
    rows = np.argsort(-views, kind="stable")[: min(top, np.count_nonzero(~np.isnan(views)))]
    moved = "first_day" in table.column_names
    period = f"the next {horizon - window} days" if moved else f"days {window + 1} to {horizon}"
    title = f"Forecast {np.count_nonzero(~np.isnan(views)):,} of {counted(len(table), 'item')}."
    cells = [
        [
            printable(row["item"]),
            f"{row['views']:,.0f}",
            f"{row['views_low']:,.0f} to {row['views_high']:,.0f}",
            *([row["first_day"]] if moved else []),
        ]
        for row in table.take(arrow.from_numpy(rows)).to_pylist()
    ]
    header = ["Item", "Views", f"{question.coverage * 100:g}% interval", *["From"] * moved]
    return f"{title}\n\nMost views in {period}:\n{format_table(header, cells)}" if cells else title
