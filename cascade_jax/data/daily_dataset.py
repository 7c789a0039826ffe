"""From a config to windows of daily series that are split for training."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax.config import Config, DataConfig
from cascade_jax.data import named, parts
from cascade_jax.data.context.encodings import Encoding
from cascade_jax.data.daily import Series, reading
from cascade_jax.data.daily.windows import Windows, cut
from cascade_jax.data.events import attributes
from cascade_jax.data.messages import logger
from cascade_jax.data.ragged import ranges
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.simulation import daily_simulator
from cascade_jax.data.tabular import arrow, units
from cascade_jax.errors import UserError

MAX_HORIZON = 1000
FOLDS = 5
_USUAL_SPAN = (90, 120)  # If neither is given, they shrink to fit series that are all shorter.
_FEWEST_DAYS = 8
_LATER_WINDOWS = 20_000  # At most about this many, beside each item's first.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DailyDataset(parts.Parts[Windows]):
    """Series, and which of their windows to use. Rows index `windows`.

    With too few windows to hold any out, the training ones also validate, and none is tested on.

    Attributes:
        series: Everything that was read.
        windows: All that can be scored: each item's first, and later ones of long series.
    """

    series: Series
    windows: Windows

    def examples(self, rows: np.ndarray) -> Windows:
        return self.windows.take(rows)

    @functools.cached_property
    def both(self) -> Windows:
        """The training and validation windows together."""
        return self.examples(np.union1d(self.train_rows, self.validation_rows))

    @functools.cached_property
    def item(self) -> np.ndarray:
        """[windows] each one's index into the series."""
        return arrow.find(self.windows.ids, self.series.items.ids)

    @functools.cached_property
    def encodings(self) -> dict[str, Encoding]:
        """Of the attributes that are not blank in training."""
        first = self.train.take(np.unique(self.item[self.train_rows], return_index=True)[1])
        level = np.log1p(first.all_views.sum(axis=1))
        found = {k: Encoding.learn(x, level) for k, x in sorted(first.items.attributes.items())}
        return {name: x for name, x in found.items() if x}

    def days_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items [items] of some windows [rows], and the day [items] before which those end.

        Once there is no test set, items that are too young for any window are among them.
        """
        until = np.zeros(len(self.series), np.int64)
        if len(self.test_rows) == 0:
            until = self.series.recorded[1] * ~np.isin(np.arange(len(until)), self.item)
        np.maximum.at(until, self.item[rows], self.windows.skipped[rows] + self.windows.horizon)
        return np.flatnonzero(until), until[until > 0]

    def _contents(self) -> Iterator[np.ndarray | pa.Array]:
        for part in (self.train, self.validation, self.test):
            items, tweets = part.items, part.tweets
            yield from [np.array([part.window, part.horizon, *part.known]), part.skipped]
            yield from [part.weekday, part.all_views, part.shares, tweets.offsets, tweets.time]
            yield from (np.nan_to_num(x, nan=-1) for x in (tweets.followers, items.uploaded))
            yield from [items.ids, items.channel, items.category]
            yield from parts.attribute_contents(items.attributes)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` positions among `count`."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def median_followers(series: Series) -> float | None:
    """Of the tweets' authors; NaN if that is unknown, and None without tweets."""
    if series.tweets is None:
        return None
    stated = series.tweets.followers[~np.isnan(series.tweets.followers)]
    return float(np.median(stated)) if len(stated) else np.nan


def parse_days(text: str, what: str) -> int:
    """Reads a whole number of days, as in `90`, `90d` or `12w`."""
    days = units.parse_duration(text, units.DAY, what, zero=True)
    if days % 1:
        raise UserError(
            f"The {what} must be a whole number of days, not {str(text)!r}: this "
            "model is for daily series, as in --config=views."
        )
    return int(days)


def parse_span(data: DataConfig) -> tuple[int, int]:
    """The window and the horizon of a config's `data` section, in days."""
    window = parse_days(data.window or str(_USUAL_SPAN[0]), "window")
    horizon = parse_days(data.horizon or str(_USUAL_SPAN[1]), "horizon")
    if not window < horizon <= MAX_HORIZON:
        raise UserError(
            f"The horizon ({horizon}) must be later than the window ({window}), and at "
            f"most {MAX_HORIZON:,} days. Both count from an item's first day."
        )
    return window, horizon


def complete_windows(series: Series, window: int, horizon: int) -> tuple[Windows, dict[str, int]]:
    """Every item's first window and evenly spaced later ones, where all their days are on record.

    Returns:
        The windows in order of item, and how many items have none, by reason.
    """
    first, last = series.recorded
    spare, ahead = last - first - horizon, horizon - window
    stride = ahead * max(1, -(-int(np.maximum(spare // ahead, 0).sum()) // _LATER_WINDOWS))
    counts = np.where(spare < 0, 0, 1 + spare // stride if window else first == 0)
    rows = np.repeat(np.arange(len(series)), counts)
    skipped = first[rows] + stride * ranges(np.zeros_like(counts), counts)
    windows = cut(series, rows, skipped, window, horizon)
    viewed = ~np.isnan(windows.all_views.sum(axis=1))
    whole = viewed & ~np.isnan(windows.shares.sum(axis=1))
    if 2 * whole.sum() < viewed.sum():
        logger.warning("Most windows have blank shares, so all are used without their shares.")
        windows, whole = dataclasses.replace(windows, shares=windows.shares[:, :0]), viewed
    with_views, kept = (len(np.unique(rows[x])) for x in (viewed, whole))
    removed = {
        f"fewer than {horizon} days": int(np.count_nonzero(spare < 0)),
        "missing days": int(np.count_nonzero(spare >= 0)) - with_views,
        "blank shares": with_views - kept,
    }
    return windows if whole.all() else windows.take(np.flatnonzero(whole)), removed


def load_dataset(config: Config, engine: Engine | None = None, **given: Any) -> DailyDataset:
    """Reads, cuts and splits the series that `config.data` names."""
    check_settings(config.data)
    reading.refuse_cluster(engine)
    return make_dataset(load_series(config.data, **given), config)


def load_series(data: DataConfig, **given: Any) -> Series:
    """Reads the series that the `data` section names; `given` is as in `dataset.load_events`."""
    reading.refuse_end(data.end)
    fields = {x: getattr(data, x) for x in ("columns", "items", "tweets", "time_unit")} | given
    fields["request"] = attributes.Request.parse(data.attributes)
    if given:
        return reading.read_series(fields.pop("path"), **fields)
    if data.name == "simulated":
        videos = dataclasses.asdict(data.videos)
        return daily_simulator.simulate(items=videos.pop("count"), **videos)
    if data.name not in ("", "active"):
        raise UserError(
            f"{data.name!r} is no set of daily series. For data.name use active or simulated, or "
            "leave it empty and set data.path."
        )
    return reading.read_series(data.path or (_find_active() if data.name else ""), **fields)


def _find_active() -> epath.Path:
    folders = [root / "active" for root in named.roots()]
    if found := next((x for x in folders if "views" in reading.tables_in(x)), None):
        return found
    raise UserError(
        f"The ACTIVE data set is not in {folders[0]}, and it cannot be downloaded for you. Put "
        "views.csv.gz, shares.csv.gz and videos.csv.gz there, as docs/reference/formats.md "
        "describes. To try the project on simulated data instead, use --config=videos."
    )


def make_dataset(series: Series, config: Config) -> DailyDataset:
    """Cuts and splits series by `config.data` and `config.seed`."""
    data = config.data
    check_settings(data)
    if len(series) == 0:
        raise UserError("The input has no rows, so there is nothing to learn from.")
    window, horizon = parse_span(data)
    days = np.ptp(series.recorded, axis=0)
    if (
        not (data.window or data.horizon)
        and days.max() < horizon
        and np.median(days) >= _FEWEST_DAYS
    ):
        horizon = int(np.median(days))
        window = horizon * 3 // 4
        logger.info(
            f"No item has {_USUAL_SPAN[1]} days, so the window is {window}, the horizon {horizon}."
        )
    windows, removed = complete_windows(series, window, horizon)
    summary = parts.selection_summary(len(series), removed, "items")
    if len(windows) == 0:
        raise UserError(
            f"No item has {horizon} days in a row on record, so there is nothing to learn from. "
            f"{summary} The longest has {np.ptp(series.recorded, axis=0).max():,} days. Shorten "
            "data.window and data.horizon, or bring older items."
        )
    item = arrow.find(windows.items.ids, series.items.ids)
    uploaded = series.items.uploaded / units.DAY
    start = np.where(np.isnan(uploaded), series.first_date, uploaded)[item]
    if data.fold < 0 and not np.isnan(start).any():
        order = parts.by_start(windows.ids, start)
        windows, start = windows.take(order), start[order]
        item = arrow.encode(windows.items.ids)[1][0]
    train, validation, test = _split(windows, item, start, data, config.seed)
    logger.info(summary)
    if len(test):
        logger.info(
            f"Windows of {window} + {horizon - window} days: {len(train):,} to train, "
            f"{len(validation):,} to validate, {len(test):,} to test."
        )
    if len(validation) < parts.FEW_TO_VALIDATE:
        logger.warning(
            f"Warning: few windows to validate on ({len(validation) if len(test) else 0}), so "
            "scores and intervals are rough. More items or a shorter window give more."
        )
    return DailyDataset(
        series=series,
        windows=windows,
        rows=np.arange(len(windows)),
        train_rows=train,
        validation_rows=validation,
        test_rows=test,
        removed=removed,
    )


def check_settings(data: DataConfig) -> None:
    """Refuses what is wrong with the `data` section of a config, whatever the series."""
    parse_span(data)
    if data.split not in parts.SPLITS:
        raise UserError(f"For daily series data.split is one of {', '.join(parts.SPLITS)}.")
    parts.check_split(data)
    if not -1 <= data.fold < FOLDS:
        raise UserError(f"data.fold must be from 0 to {FOLDS - 1}, or -1, not {data.fold}.")


def _split(
    windows: Windows, item: np.ndarray, start: np.ndarray, data: DataConfig, seed: int
) -> list[np.ndarray]:
    """Divides windows by their `item` [windows]; those of one or two items, by time.

    Args:
        start: [windows] when each one's item began, in days since 1970; NaN where unknown.
    """
    everything = np.arange(len(windows))
    if len(windows) < 3:
        return [everything, everything, everything[:0]]
    items = np.unique(item)
    if len(items) < 3:
        order = np.argsort(windows.skipped + np.nan_to_num(start), kind="stable")
        sizes = [len(part) for part in parts.positions(len(order), data, seed)]
        return [np.sort(part) for part in np.split(order, np.cumsum(sizes[:2]))]
    if data.fold >= 0:
        rest = np.random.default_rng(seed).permutation(items[items % FOLDS != data.fold])
        held_out = int(np.ceil(len(rest) * data.validation_share))
        groups = [rest[held_out:], rest[:held_out], items[items % FOLDS == data.fold]]
    else:
        groups = [items[part] for part in parts.positions(len(items), data, seed)]
    train, validation, test = (np.flatnonzero(np.isin(item, part)) for part in groups)
    if data.split == "embargo":
        begins = start + windows.skipped
        if np.isnan(begins).any():
            raise UserError("data.split=embargo needs dates. Give them, or use data.split=time.")
        usable = begins + windows.horizon <= begins[test].min() + windows.window
        earlier = items[np.isin(items, item[usable]) & ~np.isin(items, groups[2])]
        held_out = int(np.ceil(len(earlier) * data.validation_share / (1 - data.test_share)))
        train, validation = (
            np.flatnonzero(usable & np.isin(item, part))
            for part in np.split(earlier, [len(earlier) - held_out])
        )
    if not (len(train) and len(validation) and len(test)):
        raise UserError(
            "Too few complete items to have some each for training, validation and testing. "
            "Bring more, or change data.split, data.fold or the shares that are held out."
        )
    return [train, validation, test]
