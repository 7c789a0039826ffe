"""From a config to cascades that are filtered and split for training."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.config import Config, DataConfig
from cascade_jax.data import context, hepph, named, parts
from cascade_jax.data.context import lending
from cascade_jax.data.events import (
    Cascades,
    Events,
    attributes,
    global_graph,
    moments,
    observe,
    publication,
    reading,
)
from cascade_jax.data.events.global_graph import GlobalGraph
from cascade_jax.data.events.partitioned import Partitioned, Stored
from cascade_jax.data.messages import logger
from cascade_jax.data.scale.engine import Engine, give_back_memory
from cascade_jax.data.selection import reach, usable
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import arrow, units
from cascade_jax.errors import UserError

_ENOUGH = 20  # Cascades that must have reached an age for a model to be trusted there.
_SAMPLED_SIZE = 30  # A sample has at most one cascade for so many of `data.sample` events.
_FEW_COMPLETE = 200  # With fewer, and more unfinished ones, those are held out and scored too.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset(parts.Parts[Cascades]):
    """Events, and which of their cascades to use. Rows index `events`, and are in order of start.

    For a model that can learn from them, `rows` has the unfinished cascades too. They are in none
    of the three parts, unless there are too few complete ones.

    Attributes:
        events: Everything that was read, unfiltered, with its context.
        window: Age at the forecast, in the events' unit.
        horizon: Age that the forecast is for; inf for no limit.
        any_size: [any size] `rows`, and the ones that only the size filter removed.
        next_sized: [any size] for each of these the next that passed it, whose part it joins.
        global_graph: The weights between users that `data.global_graph` names, or None.
        sampled: If `events` are a sample, all that were read and the sample's rows among them.
    """

    events: Events
    window: float
    horizon: float
    any_size: np.ndarray
    next_sized: np.ndarray
    global_graph: GlobalGraph | None = None
    sampled: tuple[Events, np.ndarray] | None = None

    def examples(self, rows: np.ndarray) -> Cascades:
        return observe(self.events, self.window, self.reach(rows), rows)

    def reach(self, rows: np.ndarray) -> np.ndarray:
        """[rows] the age that each is labelled to: the horizon, unless it is unfinished."""
        return reach(self.events, self.horizon)[rows]

    def reached(self, rows: np.ndarray) -> float:
        """The greatest age that enough of some cascades [rows] have reached to learn from."""
        return float(np.sort(self.reach(rows))[-min(_ENOUGH, math.ceil(len(rows) / 2))])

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
            optional = (part.followers, part.final_size, part.total)
            yield from (np.nan_to_num(x, nan=-1) for x in optional if x is not None)
            yield from parts.attribute_contents(part.attributes)
        if (graph := self.global_graph) is not None:
            yield from [graph.source, graph.target, graph.weight]


def load_dataset(config: Config, engine: Engine | None = None, **given: Any) -> Dataset:
    """Reads, filters and splits the data that `config.data` names; see `load_events`."""
    check_settings(config.data)
    data, engine = config.data, engine or Engine()
    events = load_events(data, engine, **given)
    if _is_sampled(events, data) and not isinstance(events, Partitioned):  # It was read at once.
        one = Partitioned.of([Stored.of(events, engine.folder)], np.arange(len(events)), engine)
        events = dataclasses.replace(one, followed=events.followed)
    return make_dataset(events, config)


def _is_sampled(events: Events, data: DataConfig) -> bool:
    """The published protocols take all of their data."""
    is_protocol = data.name or data.split in parts.AUTHORS_SPLITS or events.final_size is not None
    return not is_protocol and 0 < data.sample < events.offsets[-1]


def load_events(data: DataConfig, engine: Engine | None = None, **given: Any) -> Events:
    """Reads the events that the `data` section names.

    Args:
        engine: As in `reading.read_events`.
        given: Values that a config cannot hold, such as a DataFrame for `path` or `items`.
    """
    names = ("columns", "items", "time_unit", "end", "counting")
    fields = {name: getattr(data, name) for name in names} | given
    fields["request"] = attributes.Request.parse(data.attributes)
    fields["engine"] = None if data.name else engine
    if given:
        return reading.read_events(fields.pop("path"), **fields)
    if data.name in ("hepph", "simulated"):
        is_real = data.name == "hepph"
        events = hepph.load(data.path) if is_real else simulator.simulate(**vars(data.simulation))
        attributes.check_found(fields["request"], {})
        limit = math.inf if data.end == "" else moments.ages_at(data.end, events)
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
    if events.total is not None and not config.model.totals:
        raise UserError(
            f"The model {config.model.name} needs single events, and cannot read totals. Use "
            "forecaster or trees."
        )
    events, window, horizon = moments.with_span(events, data.window, data.horizon)
    events, sampled = _within_memory(events, config)
    rows, unfinished, removed, any_size, next_sized = usable(events, config, window, horizon)
    is_young = len(rows) < min(len(unfinished), _FEW_COMPLETE) and data.split in ("time", "random")
    if is_young:  # By time, the parts would have no ages in common.
        logger.info(
            f"Only {len(rows):,} cascades have reached the horizon, so unfinished ones are learnt "
            "from and scored too, each up to the age that it has reached."
        )
        removed["horizon not yet passed"] -= len(unfinished)
        rows, unfinished = np.append(rows, unfinished), rows[:0]
        rows = rows[np.argsort(events.start[rows], kind="stable")]
        data = dataclasses.replace(data, split="random")
    if 0 < data.max_cascades < len(rows):
        removed["beyond data.max_cascades"] = len(rows) - data.max_cascades
        unfinished = unfinished[:: math.ceil(len(rows) / data.max_cascades)][: data.max_cascades]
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
            "data.max_observed, or set data.end if collection went on after the last event. Or "
            "forecast with no training: run predict with --horizon and no --workdir."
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
    if len(unfinished) and config.refits:
        logger.info(f"Unfinished cascades, to learn from once it is scored: {len(unfinished):,}.")
    _refuse_totals(events, horizon, rows)
    rows = np.append(rows, unfinished)
    events = context.learn(events, window, horizon, train, validation)
    return Dataset(
        events=lending.for_sample(events, sampled[0]) if sampled else events,
        sampled=sampled,
        window=window,
        horizon=horizon,
        train_rows=train,
        validation_rows=validation,
        test_rows=test,
        rows=rows[np.argsort(events.start[rows], kind="stable")],
        any_size=any_size,
        next_sized=next_sized,
        removed=removed,
        global_graph=graph,
    )


def _within_memory(
    events: Events, config: Config
) -> tuple[Events, tuple[Partitioned, np.ndarray] | None]:
    """The events to learn from, and `Dataset.sampled`. A sample rests on ids and the seed alone."""
    if not isinstance(events, Partitioned):
        return events, None
    sizes, most = events.sizes, config.data.sample
    if not _is_sampled(events, config.data):
        return events.take(np.arange(len(events))), None
    salt = np.random.default_rng(config.seed).integers(2**64, dtype=np.uint64) | 1
    order = np.argsort(
        events.each(lambda own, rows: arrow.hashes(own.ids) * salt, np.arange(len(events)))
    )
    order = order[(sizes[order] > 0) & (sizes[order] <= most / 2)][
        : math.ceil(most / _SAMPLED_SIZE)
    ]
    rows = np.sort(order[np.cumsum(sizes[order]) <= most])
    logger.info(
        f"Learning from a sample of {len(rows):,} of the {len(events):,} cascades, with "
        f"{sizes[rows].sum():,} events, drawn by seed {config.seed}; data.sample sets its size."
    )
    sample = events.take(rows)
    give_back_memory()
    return sample, (events, rows)


def _refuse_totals(events: Events, horizon: float, rows: np.ndarray) -> None:
    """Refuses an attribute that is the size of most large cascades [rows], whatever its name."""
    numbers = {k: x[rows] for k, x in events.attributes.items() if isinstance(x, np.ndarray)}
    for size in (events.size_at(x, rows) for x in (math.inf, horizon)) if numbers else ():
        if len(np.unique(size[large := size >= 5])) >= 10:
            for name, values in numbers.items():
                if max(np.mean((size - values)[large] == root) for root in (0, 1)) > 0.6:
                    raise attributes.gives_away(name)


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


def check_settings(data: DataConfig) -> None:
    """Refuses what is wrong with the `data` section of a config, whatever the events."""
    units.check_span(data.window, data.horizon)
    parts.check_split(data)
    publication.check(data)
    attributes.Request.parse(data.attributes)
    if data.max_cascades < 0:
        raise UserError(f"data.max_cascades must be 0 for all, or more, not {data.max_cascades}.")
    if data.sample < 0:
        raise UserError(f"data.sample must be 0 for all, or a number of events, not {data.sample}.")
    if data.max_observed and data.max_observed < data.min_observed:
        raise UserError(
            f"data.max_observed ({data.max_observed}) is below data.min_observed "
            f"({data.min_observed}). Raise it, or set it to 0 for no limit."
        )
