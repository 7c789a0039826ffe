"""Series for a trained model: new ones, read as its own were, and the plans that go with them."""

import dataclasses
import logging
import math
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data import names
from cascade_jax.data.daily import Items, Series, Tweets, sides
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.daily import table as daily_table
from cascade_jax.data.daily.cells import Cells
from cascade_jax.data.events import event_table, reading
from cascade_jax.data.tabular import tables
from cascade_jax.errors import UserError
from cascade_jax.models.daily.groups import sharing_of

logger = logging.getLogger("cascade_jax")


class Plan(NamedTuple):
    """Promotion that is to come: shares by day, and single tweets. Either may be None."""

    shares: Cells | None = None
    tweets: Tweets | None = None


def read_new(trained: TrainedDaily, source: reading.Source, **fields: Any) -> Series:
    """Reads series; `fields` are `columns`, `items`, `tweets` and `time_unit`."""
    daily_reading.refuse_end(fields.pop("end", ""))
    own: dict[str, Any] = {"columns": _columns(trained, fields)}
    fields |= {"unstarted": trained.span[0] == 0, "time_unit": _unit(trained, fields)}
    fields["ahead"] = trained.span[1]
    try:
        series = daily_reading.read_series(source, **fields | own)
    except tables.MissingColumn as error:
        if own["columns"] == daily_reading.parse_columns(fields.get("columns", "")):
            raise
        try:  # The names that training was given need not hold for this table.
            series = daily_reading.read_series(source, **fields)
        except tables.MissingColumn:
            raise error from None
    _check_tweets(trained, series.tweets)
    _report_strangers(trained, series.items)
    for name, days in zip(("shares", "tweets"), trained.known, strict=True):
        if days and getattr(series, name) is None and trained.span[0]:
            logger.warning(f"The model was trained with {name}; without them it knows less.")
        elif not days and getattr(series, name) is not None:
            logger.warning(f"The model was trained without {name}, so they are not used.")
            series = dataclasses.replace(series, **{name: None})  # type: ignore[arg-type]
    return series


def read_plan(trained: TrainedDaily, promotion: Any, series: Series, **fields: Any) -> Plan:
    """Reads none, one or a list of tables: at most one of shares and one of tweets."""
    plan, columns = Plan(), daily_reading.by_role(_columns(trained, fields))
    for source in promotion if isinstance(promotion, list | tuple) else [promotion]:
        if (table := reading.resolve(source)) is None:
            continue
        unit, ahead = _unit(trained, fields), trained.span[1]
        read = sides.read_promotion(table, columns, series, unit, ahead)
        name = "tweets" if isinstance(read, Tweets) else "shares"
        if getattr(plan, name) is not None:
            raise UserError(f"Two plans give {name}. Put them in one table.")
        if not trained.known[Plan._fields.index(name)]:
            raise UserError(
                f"The plan gives {name}, but the model was trained without any, so it cannot say "
                f"what they would do. Train it on data that has {name}."
            )
        plan = plan._replace(**{name: read})  # type: ignore[arg-type]
    _check_tweets(trained, plan.tweets)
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


def _columns(trained: TrainedDaily, fields: dict[str, Any]) -> dict[str, str]:
    given = (trained.config.data.columns, fields.get("columns", ""))
    stored, own = map(daily_reading.parse_columns, given)
    return event_table.lasting(stored) | own


def _unit(trained: TrainedDaily, fields: dict[str, Any]) -> str:
    return fields.get("time_unit") or trained.config.data.time_unit


def _check_tweets(trained: TrainedDaily, tweets: Tweets | None) -> None:
    if tweets is None or trained.followers is None or not len(tweets.time):
        return
    if np.isnan(tweets.followers).all() and not math.isnan(trained.followers):
        raise UserError(
            "The model was trained on tweets with follower counts, and these have none. Add a "
            "`followers` column, or leave the tweets out."
        )


def _report_strangers(trained: TrainedDaily, items: Items) -> None:
    """Names the items that fall back to a wider group, as all do if --items is forgotten."""
    group = sharing_of(trained.config, trained.span[0], "all")
    if not len(known := trained.learnt.get(group, ())):
        return
    strangers = np.flatnonzero(names.find(getattr(items, group), known) < 0)
    if len(strangers):
        logger.warning(
            f"No {group} that the model knows for {daily_table.name_some(items.ids, strangers)}, "
            f"so a wider group stands in. It comes from a `{group}` column, here or in --items."
        )
