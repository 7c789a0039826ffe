"""From a trained model and new data to a table, with a row for each cascade or item and horizon."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import inputs
from cascade_jax.pipeline.kinds.interface import Asked
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting import watchlist

_LEAST_CHANCE = 1e-6


@dataclasses.dataclass(frozen=True)
class Forecast:
    """The `table` that answers a `question`. Its `point` column holds the point forecast."""

    table: pa.Table
    point: str
    asked: Asked
    question: Question

    def summary(self, top: int) -> str:
        """For the terminal: what became of the rows, and the `top` ones to look at first."""
        asked, question = self.asked, self.question
        is_last = np.arange(len(self.table)) % asked.steps == asked.steps - 1
        listed = watchlist.listing(
            self.table.filter(asked.is_open & asked.is_current & is_last),
            point=self.point,
            period=asked.period,
            goal=question.goal,
            coverage=question.coverage,
            unit_seconds=asked.unit_seconds,
            top=top,
        )
        return "\n".join([asked.overview, *listed])


def forecast(
    trained: Trained, source: inputs.Source, question: Question, **fields: Any
) -> Forecast:
    """Reads `source` as `fields` say, and forecasts all that it holds."""
    kind, goal = trained.kind, question.goal
    asked = kind.ask(trained, source, question, **kind.given(fields))
    count, point = len(asked.ids), kind.point
    quantiles = {f"{point}_q{np.format_float_positional(x)}": x for x in question.levels}
    names = [point, f"{point}_low", f"{point}_high", *["p_exceed"] * bool(goal), f"{point}_mean"]
    figures = np.zeros((len(names) + len(quantiles), count))
    added: dict[str, np.ndarray] = {}
    needed = goal.sizes(asked.observed) - asked.observed if goal else np.ones(count)
    for rows, growth, own in asked.answers:
        found = [growth.point, *growth.interval(question.coverage)]
        if goal:
            chance = growth.chance_of_reaching(needed[rows]).round(6)
            found.append(np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
        found += [growth.mean, *map(growth.quantile, quantiles.values())]
        figures[:, rows] = np.where(asked.is_open[rows], found, 0)
        for name, values in own.items():
            if name not in added:
                added[name] = np.zeros(count, values.dtype)
            added[name][rows] = values
    # Estimates never fall with the horizon. This mends the rare quantile or chance that would.
    by_step = figures.reshape(len(figures), -1, asked.steps)[..., ::-1]
    np.minimum.accumulate(by_step, axis=-1, out=by_step)
    columns = dict(zip([*names, *quantiles], figures, strict=True))
    if goal:
        columns["p_exceed"][needed <= 0] = 1
    table = {
        name: x if isinstance(x, pa.Array) else pa.array(x, mask=asked.blank)
        for name, x in asked.arrange(columns | added).items()
    }
    return Forecast(pa.table({kind.key: asked.ids} | table), point, asked, question)
