"""Plans of promotion that go with new series: shares by day, and single tweets."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.data.daily import Series, Tweets, sides
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.daily import table as daily_table
from cascade_jax.data.daily.cells import Cells
from cascade_jax.errors import UserError
from cascade_jax.pipeline.kinds.daily import DailyScope


class Plan(NamedTuple):
    """Promotion that is to come: shares by day, and single tweets. Either may be None."""

    shares: Cells | None = None
    tweets: Tweets | None = None


def read_plan(scope: DailyScope, plans: list[Any], series: Series, **fields: Any) -> Plan:
    """Reads some tables: at most one of shares and one of tweets."""
    plan, columns = Plan(), daily_reading.by_role(scope.columns(fields))
    for table in plans:
        unit, ahead = scope.unit(fields), scope.horizon
        read = sides.read_promotion(table, columns, series, unit, ahead)
        name = "tweets" if isinstance(read, Tweets) else "shares"
        if getattr(plan, name) is not None:
            raise UserError(f"Two plans give {name}. Put them in one table.")
        if not scope.known[Plan._fields.index(name)]:
            raise UserError(
                f"The plan gives {name}, but the model was trained without any, so it cannot say "
                f"what they would do. Train it on data that has {name}."
            )
        plan = plan._replace(**{name: read})  # type: ignore[arg-type]
    scope.check_tweets(plan.tweets)
    return plan


def place_plan(cells: Cells, series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `daily_table.place`, but a plan that has a day 0 counts from there."""
    if cells.day.min(initial=1) == 0:
        series = dataclasses.replace(series, first_number=0)
    return daily_table.place(series, cells)


def planned_shares(
    cells: Cells, series: Series, first: np.ndarray, days: int
) -> tuple[np.ndarray, np.ndarray]:
    """The plan's shares [items, days] from day `first` [items] on, and where it states them."""
    item, day, counts = place_plan(cells, series)
    day = day - first[item]
    inside = (day >= 0) & (day < days)
    shares, stated = np.zeros((len(series), days)), np.zeros((len(series), days), bool)
    shares[item[inside], day[inside]], stated[item[inside], day[inside]] = counts[inside], True
    return shares, stated
