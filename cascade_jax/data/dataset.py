"""From a config to cascades that are filtered and split for training."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.config import Config, DataConfig
from cascade_jax.data import hepph, named, parts
from cascade_jax.data.events import (
    Cascades,
    Events,
    global_graph,
    observe,
    publication,
    reading,
    recording,
)
from cascade_jax.data.events.global_graph import GlobalGraph
from cascade_jax.data.messages import logger
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset(parts.Parts[Cascades]):
    """Events, and which of their cascades to use. Rows index `events`, and are in order of start.

    Attributes:
        events: Everything that was read, unfiltered.
        window: Age at the forecast, in the events' unit.
        horizon: Age that the forecast is for; inf for no limit.
        any_size: [complete] `rows`, and the ones that only the size filter removed.
        next_sized: [complete] for each of these the next that passed it, whose part it joins.
        global_graph: The weights between users that `data.global_graph` names, or None.
    """

    events: Events
    window: float
    horizon: float
    any_size: np.ndarray
    next_sized: np.ndarray
    global_graph: GlobalGraph | None = None

    def examples(self, rows: np.ndarray) -> Cascades:
        return observe(self.events, self.window, self.horizon, rows)

    def unfiltered(self, rows: np.ndarray) -> np.ndarray:
        """Cascades [rows], and those beside them that the size filter removed, in order of start.

        That filter looks at the window, so it must not choose the examples of earlier ages.
        """
        return self.any_size[np.isin(self.next_sized, rows)]

    def unsplit(self) -> Dataset:
        """The same with every cascade to train on, and so with none held out."""
        return dataclasses.replace(self, train_rows=self.rows)

    def _contents(self) -> Iterator[np.ndarray | pa.Array]:
        events = self.events
        clock = [self.window, self.horizon, events.unit_seconds or 0, events.unix_clock]
        yield from [np.array(clock, np.float64), events.users]
        for rows in (self.train_rows, self.validation_rows, self.test_rows):
            part = events.take(rows, events.count_before(self.horizon, rows))
            yield from [part.offsets, part.age, part.user, part.parent, np.nan_to_num(part.start)]
            yield part.ids
            optional = (part.followers, part.final_size)
            yield from (np.nan_to_num(x, nan=-1) for x in optional if x is not None)
        if (graph := self.global_graph) is not None:
            yield from [graph.source, graph.target, graph.weight]


def load_dataset(config: Config, **given: Any) -> Dataset:
    """Reads, filters and splits the data that `config.data` names; see `load_events`."""
    check_settings(config.data)
    return make_dataset(load_events(config.data, **given), config)


def load_events(data: DataConfig, **given: Any) -> Events:
    """Reads the events that the `data` section names.

    Args:
        given: Values that a config cannot hold, such as a DataFrame for `path` or `items`.
    """
    names = ("columns", "items", "time_unit", "end", "counting")
    fields = {name: getattr(data, name) for name in names} | given
    if given:
        return reading.read_events(fields.pop("path"), **fields)
    if data.name in ("hepph", "simulated"):
        is_real = data.name == "hepph"
        events = hepph.load(data.path) if is_real else simulator.simulate(**vars(data.simulation))
        limit = math.inf if data.end == "" else recording.ages_at(data.end, events)
        return dataclasses.replace(events, followed=np.minimum(events.followed, limit))
    if data.name and data.name not in named.SETS:
        raise UserError(
            f"Unknown data.name {data.name!r}. Use hepph, {', '.join(named.SETS)} or simulated, "
            "or leave it empty and set data.path."
        )
    if not (data.name or data.path):
        raise UserError("Say where the events are with --config.data.path=FILE.")
    path = named.locate(data.name, data.path) if data.name else data.path
    return reading.read_events(path, **fields)


def make_dataset(events: Events, config: Config, graph: GlobalGraph | None = None) -> Dataset:
    """Filters and splits events by `config.data` and `config.seed`.

    `graph` is what `data.global_graph` names, if that has been read already.
    """
    data = config.data
    check_settings(data)
    if len(events) == 0:
        raise UserError("The input has no rows, so there is nothing to learn from.")
    events, window, horizon = recording.with_span(events, data.window, data.horizon)
    filters = publication.filters(events, data, window)
    select = functools.partial(select_cascades, events, window, horizon, filters=filters)
    rows, removed = select(min_observed=data.min_observed, max_observed=data.max_observed)
    any_size = select()[0] if data.min_observed > 1 or data.max_observed else rows
    if horizon == math.inf and not data.name:  # Named protocols keep them, for their counts.
        young = events.followed[rows] < window
        rows, removed["window not yet passed"] = rows[~young], int(young.sum())
        any_size = any_size[~(events.followed[any_size] < window)]
    sized = np.isin(any_size, rows)
    next_sized = np.append(rows, np.int64(-1))[np.cumsum(sized) - sized]
    if 0 < data.max_cascades < len(rows):
        removed["beyond data.max_cascades"] = len(rows) - data.max_cascades
        rows = rows[np.arange(data.max_cascades) * len(rows) // data.max_cascades]
    train, validation, test = parts.split(rows, events.start, data, config.seed)
    if data.split == "embargo" and len(test):
        before = np.concatenate([train, validation])
        kept = _known_in_time(events, window, horizon, before, test)
        removed["horizon ends after the first test forecast"] = len(before) - len(kept)
        # Divided anew, since the embargo falls on the latest cascades, which are the validation's.
        held_out = math.ceil(len(kept) * len(validation) / max(len(before), 1))
        train, validation = np.split(kept, [len(kept) - held_out])
    if data.global_graph and graph is None:
        graph = global_graph.read(data.global_graph)
        global_graph.check_users(graph, events.users, data.global_graph)
    summary = parts.selection_summary(len(events), removed)
    if not (len(train) and len(validation) and len(test)):
        raise UserError(
            "Too few complete cascades to have some each for training, validation and testing. "
            f"{summary} Bring more cascades, shorten the horizon, relax data.min_observed and "
            "data.max_observed, or set data.end if collection went on after the last event."
        )
    logger.info(summary)
    logger.info(
        f"Split ({data.split}): {len(train):,} to train, {len(validation):,} to validate, "
        f"{len(test):,} to test."
    )
    if len(validation) < parts.FEW_TO_VALIDATE:
        logger.warning(
            f"Warning: only {len(validation)} cascades to validate on, so scores, intervals and "
            "chances are rough. Bring 200 or more complete cascades if you can."
        )
    if horizon == math.inf and not data.name and events.final_size is None:
        logger.warning(
            "Warning: there is no horizon, so growth is whatever was recorded, and later cascades "
            "had less time for it. Set one (data.horizon) unless all of them have died out."
        )
    return Dataset(
        events=events,
        window=window,
        horizon=horizon,
        train_rows=train,
        validation_rows=validation,
        test_rows=test,
        rows=rows,
        any_size=any_size,
        next_sized=next_sized,
        removed=removed,
        global_graph=graph,
    )


def _known_in_time(
    events: Events, window: float, horizon: float, rows: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Those of the `rows` whose label was known at the first forecast for a `test` cascade."""
    if horizon == math.inf or np.isnan(events.start[test]).any():
        raise UserError(
            "data.split=embargo needs a horizon and each cascade's start. "
            "Set data.horizon and give absolute times, or use data.split=time."
        )
    return rows[events.start[rows] + horizon <= events.start[test].min() + window]


def select_cascades(
    events: Events,
    window: float,
    horizon: float,
    *,
    min_observed: int = 1,
    max_observed: int = 0,
    filters: Mapping[str, np.ndarray] | None = None,
) -> tuple[np.ndarray, dict[str, int]]:
    """Finds the cascades that can be scored, and that pass any further `filters` [cascades].

    Returns:
        Their indices [kept] in order of start (of appearance, where starts are unknown), and how
        many cascades each filter removed.
    """
    check_window(events, window)
    check_clock(events, window)
    has_root = events.sizes > 0
    tests = {"no root": has_root, **(filters or {})}
    if horizon < math.inf:
        if np.isnan(events.followed[has_root]).any():
            raise UserError(
                "Times count from each cascade's own start, so it is unknown which cascades were "
                "followed to the horizon. Give how long all were followed as --end (data.end in a "
                "config), or add a `start` column to the events or to --items (data.items)."
            )
        tests["horizon not yet passed"] = is_complete(events, horizon)
    observed = events.count_before(window)
    if min_observed > 1:
        tests[f"fewer than {min_observed:,} observed"] = observed >= min_observed
    if max_observed:
        tests[f"more than {max_observed:,} observed"] = observed <= max_observed

    rows, removed = np.arange(len(events)), {}
    for name, passes in tests.items():
        removed[name] = int(np.count_nonzero(~passes[rows]))
        rows = rows[passes[rows]]
    if not np.isnan(events.start[rows]).any():
        rows = rows[parts.by_start(events.ids.take(rows), events.start[rows])]
    return rows, removed


def is_complete(events: Events, horizon: float) -> np.ndarray:
    """[cascades] True where the size at the horizon is on record."""
    return (events.followed >= horizon) | (events.final_size is not None)


def check_window(events: Events, window: float) -> None:
    """Refuses a window longer than that of prepared files, which list nothing after theirs."""
    if events.final_size is not None and (window > events.followed).any():
        asked, listed = (
            units.format_duration(age, events.unit_seconds)
            for age in (window, np.nanmin(events.followed))
        )
        raise UserError(
            f"The window ({asked}) is longer than that of these prepared files, whose events stop "
            f"by age {listed}. Shorten it, or read the raw lines. If they were prepared with a "
            "longer window, give that as --end (data.end in a config)."
        )


def check_clock(events: Events, window: float) -> None:
    """Refuses a window that ends before the clock has ticked, so that what it holds is unknown."""
    if window < 0.9 * events.tick:  # A local day may have 23 hours.
        tick, asked = (units.format_duration(x, events.unit_seconds) for x in (events.tick, window))
        raise UserError(
            f"These times move in steps of {tick}, as when dates have no time of day, so they "
            f"cannot show what happened within a window of {asked}. Give exact times, or use a "
            f"window of at least {tick}."
        )


def check_settings(data: DataConfig) -> None:
    """Refuses what is wrong with the `data` section of a config, whatever the events."""
    units.check_span(data.window, data.horizon)
    parts.check_split(data)
    publication.check(data)
    if data.max_cascades < 0:
        raise UserError(f"data.max_cascades must be 0 for all, or more, not {data.max_cascades}.")
    if data.max_observed and data.max_observed < data.min_observed:
        raise UserError(
            f"data.max_observed ({data.max_observed}) is below data.min_observed "
            f"({data.min_observed}). Raise it, or set it to 0 for no limit."
        )
