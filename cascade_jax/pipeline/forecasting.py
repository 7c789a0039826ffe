"""From a trained model and new data to a table, with a row for each cascade or item."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import inputs
from cascade_jax.evaluation.distribution import Distribution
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
        listed = watchlist.listing(
            self.table.filter(asked.is_open),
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
    options = trained.kind.given(fields)
    asked = kind.ask(trained.scope, trained.model, source, question, **options)
    count = len(asked.ids)
    columns = {kind.point + end: np.zeros(count) for end in ("", "_low", "_high")}
    if goal is not None:
        needed = goal.sizes(asked.observed) - asked.observed
        columns["p_exceed"] = (needed <= 0).astype(np.float64)
    for rows, examples, share, since in asked.parts:
        estimate, added = trained.model.explain(examples)
        growth = Distribution(estimate, trained.calibrations[examples.known], share, since)
        found = [growth.point, *growth.interval(question.coverage)]
        if goal is not None:
            chance = growth.chance_of_reaching(needed[rows]).round(6)
            chance = np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
            found.append(np.where(needed[rows] <= 0, 1.0, chance))
        for column, values in zip(columns.values(), found, strict=False):
            column[rows] = np.where(asked.is_open[rows], values, column[rows])
        for name, values in added.items():
            columns.setdefault(name, np.zeros(count, values.dtype))[rows] = values
    table = {
        name: x if isinstance(x, pa.Array) else pa.array(x, mask=asked.blank)
        for name, x in asked.arrange(columns).items()
    }
    return Forecast(pa.table({kind.key: asked.ids} | table), kind.point, asked, question)
