"""From a trained model and new data to a table, with a row for each cascade or item and horizon."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.ragged import ranges
from cascade_jax.data.scale.spilled import Spilled
from cascade_jax.data.tabular import inputs
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.models.interface import Explained
from cascade_jax.pipeline import cutoffs
from cascade_jax.pipeline.kinds.interface import Asked, Trails
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting.watchlist import Watchlist
lazy from cascade_jax.reporting import watchlist_page

LEAST_CHANCE = 1e-6


@dataclasses.dataclass(frozen=True)
class Forecast:
    """The `table` that answers a question, and its last horizon as a `watchlist`.

    That has only the rows that are listed, unless there are `trails` for a page.
    """

    table: pa.Table | Spilled
    watchlist: Watchlist
    trails: Trails | None

    def summary(self, top: int) -> str:
        """For the terminal, with reasons only if they were asked for."""
        return self.watchlist.summary(top, reasons="reasons" in self.table.column_names)

    def page(self) -> str:
        """The watch-list as HTML."""
        assert self.trails is not None
        return watchlist_page.render(self.watchlist, *self.trails)


def chance(growth: Distribution, needed: np.ndarray) -> np.ndarray:
    """[examples] of `needed` [examples] more. Only what has happened is certain."""
    return np.clip(growth.chance_of_reaching(needed).round(6), LEAST_CHANCE, 1 - LEAST_CHANCE)


def forecast(
    trained: Trained,
    source: inputs.Source,
    question: Question,
    *,
    for_page: bool = False,
    **fields: Any,
) -> Forecast:
    """Reads `source` as `fields` say, and forecasts all that it holds.

    With `for_page` the watch-list has reasons if the model can give them, whatever the table has.
    """
    kind, model, wants_reasons = trained.kind, trained.model, question.explain
    if for_page and isinstance(model, Explained) and getattr(model, "usual", ()) is not None:
        question = dataclasses.replace(question, explain=True)
    asking = kind.ask(trained, source, question, **kind.at_scale(fields))
    if for_page:
        watchlist_page.check_size(asking.count)
    cutoff, folder = (
        cutoffs.find(trained, question, asking.targets),
        asking.engine.folder if asking.engine else None,
    )
    own = question, cutoff, kind.key, kind.point
    answer = functools.partial(_answer, own, folder, for_page, wants_reasons)
    found = (x for _, x in asking.each(answer, np.arange(asking.count)))
    tables, watched, *columns = zip(*found, strict=True)
    position, is_listed, *trails = map(np.concatenate, columns)
    listed = watched[0]
    if folder:
        listed = pa.concat_tables(watched, promote_options="default").take(
            order := np.argsort(position)
        )
        is_listed, *trails = (x[order] for x in (is_listed, *trails))
    watchlist = Watchlist(
        table=listed,
        is_listed=is_listed,
        point=kind.point,
        model=trained.config.model.name,
        overview=asking.overview,
        period=asking.period,
        goal=question.goal,
        cutoff=None if cutoff is None or np.isnan(cutoff[-1]) else float(cutoff[-1]),
        coverage=question.coverage,
        unit_seconds=asking.unit_seconds,
        moment=asking.moment,
        warning=asking.warning,
    )
    table = Spilled.of(tables, asking.engine) if asking.engine else tables[0]
    return Forecast(table, watchlist, Trails(*trails) if trails else None)


def _answer(
    own: tuple[Any, ...],
    folder: str | None,
    for_page: bool,
    with_reasons: bool,
    asked: Asked,
    position: np.ndarray,
) -> tuple[Any, ...]:
    """One partition's share of a forecast, whose runs of rows have a `position` [runs] in it.

    Args:
        own: The arguments of `_table`.
        folder: Where the rows go, if not into memory.

    Returns:
        The rows, and for those on the watch-list a table, positions, `is_listed` and any `Trails`.
    """
    (table, is_listed), steps = _table(asked, *own), asked.steps
    shown = np.flatnonzero(is_listed | for_page)
    watched = table.take((shown + 1) * steps - 1)
    if "reasons" in table.column_names and not with_reasons:
        table = table.drop_columns("reasons")
    if folder:
        table = Spilled.write(table, ranges(position * steps, 0 * position + steps), folder)
    trails = asked.trails(watchlist_page.POINTS) if for_page else ()
    return table, watched, position[shown], is_listed[shown], *trails


def _table(
    asked: Asked, question: Question, cutoff: np.ndarray | None, key: str, point: str
) -> tuple[pa.Table, np.ndarray]:
    """Also whether each run of rows is still growing at its last horizon [runs]."""
    blank = asked.blank if asked.blank.any() else None
    columns = {
        name: x if isinstance(x, pa.Array) else pa.array(x, mask=blank)
        for name, x in asked.arrange(_figures(asked, question, point)).items()
    }
    is_listed = asked.is_open & asked.is_current
    if cutoff is not None:
        each, found = np.resize(cutoff, len(is_listed)), np.asarray(columns["p_exceed"])
        alert = is_listed & (each <= found) & (found < 1)
        columns["alert"] = pa.array(alert, mask=asked.blank | np.isnan(each))
    table = pa.table({key: asked.ids.take(asked.source)} | columns)
    return table, is_listed[asked.steps - 1 :: asked.steps]


def _figures(asked: Asked, question: Question, point: str) -> dict[str, np.ndarray]:
    """The columns [rows] that are read from the distributions, then any that the model adds."""
    count, goal = len(asked.source), question.goal
    quantiles = {f"{point}_q{np.format_float_positional(x)}": x for x in question.levels}
    names = [point, f"{point}_low", f"{point}_high", *["p_exceed"] * bool(goal), f"{point}_mean"]
    figures = np.zeros((len(names) + len(quantiles), count))
    added: dict[str, np.ndarray] = {}
    needed = goal.sizes(asked.observed) - asked.observed if goal else np.ones(count)
    for rows, growth, own in asked.answers:
        found = [growth.point, *growth.interval(question.coverage)]
        if goal:
            found.append(chance(growth, needed[rows]))
        found += [growth.mean, *map(growth.quantile, quantiles.values())]
        figures[:, rows] = np.where(asked.is_open[rows], found, 0)
        for name, values in own.items():
            if name not in added:
                blank = np.nan if values.dtype.kind == "f" else 0
                added[name] = np.full(count, blank, values.dtype)
            added[name][rows] = values
    # Estimates never fall with the horizon. This mends the rare quantile or chance that would.
    by_step = figures.reshape(len(figures), -1, asked.steps)[..., ::-1]
    np.minimum.accumulate(by_step, axis=-1, out=by_step)
    columns = dict(zip([*names, *quantiles], figures, strict=True))
    if goal:
        columns["p_exceed"][needed <= 0] = 1
    return columns | added
