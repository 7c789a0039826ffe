"""From a trained model and new data to a table, with a row for each cascade or item and horizon."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import inputs
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.models.interface import Explained
from cascade_jax.pipeline import cutoffs
from cascade_jax.pipeline.kinds.interface import Asked
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting.watchlist import Watchlist
lazy from cascade_jax.reporting import watchlist_page

LEAST_CHANCE = 1e-6


@dataclasses.dataclass(frozen=True)
class Forecast:
    """The `table` that answers a question, and its last horizon as a `watchlist`."""

    table: pa.Table
    watchlist: Watchlist
    asked: Asked

    def summary(self, top: int) -> str:
        """For the terminal, with reasons only if they were asked for."""
        return self.watchlist.summary(top, reasons="reasons" in self.table.column_names)

    def page(self) -> str:
        """The watch-list as HTML."""
        return watchlist_page.render(self.watchlist, *self.asked.trails(watchlist_page.POINTS))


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
    asked = kind.ask(trained, source, question, **kind.given(fields))
    if for_page:
        watchlist_page.check_size(len(asked.ids))
    columns = {
        name: x if isinstance(x, pa.Array) else pa.array(x, mask=asked.blank)
        for name, x in asked.arrange(_figures(asked, question, kind.point)).items()
    }
    table = pa.table({kind.key: asked.ids.take(asked.source)} | columns)
    is_listed, cutoff = (
        asked.is_open & asked.is_current,
        cutoffs.find(trained, question, asked.targets),
    )
    if cutoff is not None:
        each, found = np.resize(cutoff, len(table)), table["p_exceed"].to_numpy()
        alert = is_listed & (each <= found) & (found < 1)
        table = table.append_column("alert", pa.array(alert, mask=asked.blank | np.isnan(each)))
    last = np.arange(asked.steps - 1, len(table), asked.steps)
    watchlist = Watchlist(
        table=table if asked.steps == 1 else table.take(last),
        is_listed=is_listed[last],
        point=kind.point,
        model=trained.config.model.name,
        overview=asked.overview,
        period=asked.period,
        goal=question.goal,
        cutoff=None if cutoff is None or np.isnan(cutoff[-1]) else float(cutoff[-1]),
        coverage=question.coverage,
        unit_seconds=asked.unit_seconds,
        moment=asked.moment,
        warning=asked.warning,
    )
    if question.explain and not wants_reasons:
        table = table.drop_columns("reasons")
    return Forecast(table, watchlist, asked)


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
