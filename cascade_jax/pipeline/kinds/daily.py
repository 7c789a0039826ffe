"""What a model of daily series remembers of its data, and how it reads and scores new series."""

import dataclasses
import logging
import math
from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from cascade_jax.config import Config
from cascade_jax.data import daily_dataset, names
from cascade_jax.data.context.encodings import request_for
from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.data.events import attributes, event_table
from cascade_jax.data.messages import name_some
from cascade_jax.data.parts import selection_summary
from cascade_jax.data.tabular import arrow, inputs, tables
from cascade_jax.errors import UserError
from cascade_jax.evaluation.scored import Scored, ScoredWindows
from cascade_jax.models.daily.groups import sharing_of
from cascade_jax.models.daily.interface import serves_any_age
from cascade_jax.pipeline.kinds.interface import Sample, Scope, predictions

_SAMPLE_ITEMS = 200
_YOUNG_AGES = (0, 2, 7, 30)

logger = logging.getLogger("cascade_jax")


def _first_days(series: Series, windows: Windows) -> np.ndarray:
    """[rows, 2] where each begins: in days of its item, and as a date, which may be NaN."""
    first_date = series.first_date[names.find(windows.items.ids, series.items.ids)]
    return np.column_stack([windows.skipped, windows.skipped + first_date])


@dataclasses.dataclass(frozen=True, kw_only=True)
class DailyScope(Scope):
    """The window and the horizon are whole days.

    Attributes:
        learnt: The `ids` [items] that it learnt from, `until` [items, 2] which day and date, and
            the names of their `channel` and `category`. Format 1 has the `ids` [rows] and
            `signatures` [rows] of windows instead.
        known: All the promotion that it was trained with.
        followers: The median of the training tweets' authors; NaN if unknown, None without tweets.
        attributes: The kinds of those that it reads, by name.
        sample: The first window of some training items, for what-if questions that name no others.
            It is never stored, so a loaded model has it only from format 1.
    """

    known: Known
    followers: float | None
    attributes: dict[str, str]
    sample: Series | None

    @classmethod
    def of(cls, config: Config, dataset: DailyDataset, reads: Collection[str] = ()) -> Self:
        series, both = dataset.series, dataset.both
        first, last = series.recorded
        rows = np.flatnonzero(last - first >= max(both.window, 1))
        rows = rows[daily_dataset.evenly_spaced(len(rows), _SAMPLE_ITEMS)]
        sample = series.take(rows, np.minimum(first + both.horizon, last)[rows])
        groups = {x: arrow.encode(getattr(both.items, x))[0] for x in ("channel", "category")}
        items, days = dataset.days_of(np.union1d(dataset.train_rows, dataset.validation_rows))
        ids, until = (
            series.items.ids.take(items),
            np.column_stack([days, days + series.first_date[items]]),
        )
        return cls(
            config=config,
            window=both.window,
            horizon=both.horizon,
            learnt={"ids": ids, "until": until, **groups},
            known=both.known,
            followers=daily_dataset.median_followers(sample),
            attributes=dict(request_for({x: dataset.encodings[x] for x in sorted(reads)}).kinds),
            sample=sample,
        )

    def to_tree(self) -> dict[str, Any]:
        return {
            "span": (self.window, self.horizon),
            "learnt": self.learnt,
            "known": self.known,
            "followers": self.followers,
            "attributes": self.attributes,
        }

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        return cls(
            config=config,
            window=tree["span"][0],
            horizon=tree["span"][1],
            learnt=tree["learnt"],
            known=Known(*tree["known"]),
            followers=tree["followers"],
            attributes=tree.get("attributes", {}),
            sample=tree.get("sample"),
        )

    def configured_span(self) -> tuple[int, int]:
        data = self.config.data
        is_given = data.window or data.horizon
        return daily_dataset.parse_span(data) if is_given else (self.window, self.horizon)

    def setting(self, examples: Windows) -> Known:
        return examples.in_days(examples.known, self.window, self.horizon)

    def read(self, source: inputs.Source | Series, **fields: Any) -> Series:
        """`fields` are `columns`, `items`, `tweets` and `time_unit`."""
        if isinstance(source, Series):
            return source
        daily_reading.refuse_end(fields.pop("end", ""))
        own: dict[str, Any] = {"columns": self.columns(fields)}
        request = attributes.Request(self.attributes, training=False, own=False)
        fields |= {"time_unit": self.unit(fields), "ahead": self.horizon, "request": request}
        fields.setdefault("unstarted", self.window == 0)
        try:
            series = daily_reading.read_series(source, **fields | own)
        except tables.MissingColumn as error:
            if own["columns"] == daily_reading.parse_columns(fields.get("columns", "")):
                raise
            try:  # The names that training was given need not hold for this table.
                series = daily_reading.read_series(source, **fields)
            except tables.MissingColumn:
                raise error from None
        self.check_tweets(series.tweets)
        if len(series):
            attributes.check_found(request, series.items.attributes)
        self._report_strangers(series.items)
        for name, days in zip(("shares", "tweets"), self.known, strict=True):
            if days and getattr(series, name) is None and self.window:
                logger.warning(f"The model was trained with {name}; without them it knows less.")
            elif not days and getattr(series, name) is not None:
                logger.warning(f"The model was trained without {name}, so they are not used.")
                series = dataclasses.replace(series, **{name: None})  # type: ignore[arg-type]
        return series

    def columns(self, fields: dict[str, Any]) -> dict[str, str]:
        given = (self.config.data.columns, fields.get("columns", ""))
        stored, own = map(daily_reading.parse_columns, given)
        return event_table.lasting(stored) | own

    def unit(self, fields: dict[str, Any]) -> str:
        return fields.get("time_unit") or self.config.data.time_unit

    def check_tweets(self, tweets: Tweets | None) -> None:
        if tweets is None or self.followers is None or not len(tweets.time):
            return
        if np.isnan(tweets.followers).all() and not math.isnan(self.followers):
            raise UserError(
                "The model was trained on tweets with follower counts, and these have none. Add a "
                "`followers` column, or leave the tweets out."
            )

    def _report_strangers(self, items: Items) -> None:
        """Names the items that fall back to a wider group, as all do if --items is forgotten."""
        group = sharing_of(self.config, self.window, "all")
        if not len(known := self.learnt.get(group, ())):
            return
        strangers = np.flatnonzero(names.find(getattr(items, group), known) < 0)
        if len(strangers):
            logger.warning(
                f"No {group} that the model knows for {name_some(items.ids, strangers)}, "
                f"so a wider group stands in. It comes from a `{group}` column, here or in --items."
            )

    def complete(self, data: Series) -> Sample:
        windows, removed = daily_dataset.complete_windows(data, self.window, self.horizon)
        summary = selection_summary(len(data), removed, "items")
        if len(windows) == 0:
            raise UserError(f"No item has {windows.horizon} days in a row to score. {summary}")
        logger.info(summary)
        return Sample(data, np.arange(len(windows)), windows)

    def has_seen(self, sample: Sample) -> np.ndarray:
        """A window was seen if it asks about days that the model has learnt from."""
        series, windows = sample.data, sample.examples
        if len(self.learnt["ids"]) == 0:
            return np.zeros(len(windows), bool)
        item = names.find(windows.items.ids, self.learnt["ids"])
        if "signatures" in self.learnt:
            weights = np.sqrt(np.arange(2.0, windows.horizon + 2))
            signatures = (windows.all_views * weights).sum(axis=1)
            return (item >= 0) & np.isin(signatures, self.learnt["signatures"])
        asked = _first_days(series, windows) + windows.window
        by_day, by_date = (asked - self.learnt["until"][item]).T
        return (item >= 0) & (np.where(np.isnan(by_date), by_day, by_date) < 0)


def test_set(dataset: DailyDataset) -> Sample:
    """The test windows."""
    if len(dataset.test_rows) == 0:
        raise UserError("Training held nothing out. Name series to score with --input.")
    return Sample(dataset.series, dataset.test_rows, dataset.test)


def about(dataset: DailyDataset) -> dict[str, Any]:
    """The data's size."""
    items = len(pc.unique(dataset.windows.ids))
    sizes = {"items": items, "cascades": items, "windows": len(dataset.windows)}
    return sizes | {"removed": dataset.removed, "test_windows": 0, "settings": {}}


def score(
    trained: Any, sample: Sample, *, age: str = "", by_age: bool = True, **others: Any
) -> Scored:
    """Forecasts from the past alone, and with future promotion given if the model can use it."""
    if given := [name for name, value in others.items() if value]:
        raise UserError(f"Daily series are not scored on --{given[0]}. Leave it out.")
    windows, ages, any_age = sample.examples, {}, serves_any_age(trained.model)
    first = windows.take(np.flatnonzero(windows.skipped == 0))
    alone = dataclasses.replace(trained, baselines={})  # The baselines know only the window.

    def scored(model: Any, some: Windows, *, promoted: bool = False) -> dict[str, Any]:
        usable = some.limited(windows.as_for(trained.scope.known, some))
        return predictions(model, some, some.question(usable.known if promoted else usable.past))

    if any_age and len(first):
        young = (first.recut(x, first.ahead) for x in _YOUNG_AGES if x < first.window)
        ages = {x.window: Scored(**scored(alone, x)) for x in young}
    own = windows
    if age and (days := daily_dataset.parse_days(age, "age")) != windows.window:
        if not (any_age and days < windows.window and len(first)):
            raise UserError(
                f"--age must be below the window ({windows.window}), and needs a model that serves "
                "any age, such as rnn_mas, and series that are on record from their first day."
            )
        trained, own = alone, first.recut(days, first.ahead)
    has_future = any(x > windows.window for x in np.minimum(windows.known, trained.scope.known))
    promoted = Scored(**scored(trained, own, promoted=True)) if has_future else None
    return ScoredWindows(**scored(trained, own), promoted=promoted, ages=ages)
