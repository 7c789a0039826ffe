"""What a model of cascades remembers of its data, and how it reads new events."""

import dataclasses
import logging
import math
from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.config import Config
from cascade_jax.data import context, names
from cascade_jax.data.context import Memory
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import (
    Events,
    attributes,
    event_table,
    growth_between,
    moments,
    observe,
    reading,
)
from cascade_jax.data.events.method import Precedent
from cascade_jax.data.parts import selection_summary
from cascade_jax.data.selection import check_clock, select_cascades
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.models import stored
from cascade_jax.pipeline.kinds.interface import Sample, Scope

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class Learnt:
    """The cascades that a model learnt from, so that they are never used to score it.

    Attributes:
        start: [cascades] NaN where unknown.
        signature: [cascades] a checksum of the observed size and the growth.
    """

    ids: names.Names
    start: np.ndarray
    signature: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """Notes the cascades of the training and validation parts."""
        rows = np.concatenate([dataset.train_rows, dataset.validation_rows])
        events, both = dataset.events, dataset.unfiltered(rows)
        sizes = growth_between(events, dataset.window, dataset.horizon, both)
        return cls(_as_numbers(events.ids.take(both)), events.start[both], _signature(*sizes))

    def among(self, events: Events, rows: np.ndarray, window: float, horizon: float) -> np.ndarray:
        """[rows] An id may be used anew, so the start must match too, or else the sizes."""
        found = np.zeros(len(rows), bool)
        if len(self.start) == 0:
            return found
        ids = self.ids
        match = events.each(
            lambda own, rows: names.find(_as_numbers(own.ids.take(rows)), ids), rows
        )
        rows, match = rows[listed := match >= 0], match[listed]
        apart, close = events.start[rows] - self.start[match], window / 30
        shifts = apart[~np.isnan(apart)]
        if len(shifts) >= 3 and np.median(abs(shifts - np.median(shifts))) < close:
            return listed  # The same cascades, though the clock is rounded or in another zone.
        alike = _signature(*growth_between(events, window, horizon, rows)) == self.signature[match]
        found[listed] = np.where(np.isnan(apart), alike, abs(apart) < close)
        return found


def _as_numbers(ids: pa.Array) -> pa.Array:
    """Without leading zeros, which pandas and spreadsheets drop."""
    return pc.ascii_ltrim(ids, "0")


def _signature(observed: np.ndarray, growth: np.ndarray) -> np.ndarray:
    return ((observed * 40503 + growth) % 65521).astype(np.uint16)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CascadeScope(Scope):
    """Format 1 has no `tick`, `unix_unit` or `learnt`.

    Attributes:
        unit_seconds: The length of the training data's unit, or None when unknown.
        tick: The step of its clock; see `Events`.
        unix_unit: See `moments.unix_unit`.
        event: What a platform's reader counted; see `Events`.
        totals: Whether it learnt from polled totals.
        memory: Gives new events their context. None before format 4.
    """

    unit_seconds: float | None
    tick: float | None
    unix_unit: float | None
    event: str
    totals: bool
    memory: Memory | None

    @classmethod
    def of(cls, config: Config, dataset: Dataset, reads: Collection[str] = ()) -> Self:
        return cls(
            config=config,
            window=dataset.window,
            horizon=dataset.horizon,
            unit_seconds=dataset.events.unit_seconds,
            tick=dataset.events.tick,
            unix_unit=moments.unix_unit(dataset.events),
            event=dataset.events.event,
            totals=dataset.events.total is not None,
            memory=dataset.events.context.remembered(reads),
            learnt=Learnt.of(dataset),
        )

    def to_tree(self) -> dict[str, Any]:
        known = self.learnt
        return {
            "window": self.window,
            "horizon": self.horizon if self.horizon < math.inf else None,
            "unit_seconds": self.unit_seconds,
            "tick": self.tick,
            "unix_unit": self.unix_unit,
            "event": self.event,
            "totals": self.totals,
            "memory": self.memory and stored.to_tree(self.memory),
            "learnt": known
            and {"ids": known.ids, "start": known.start, "signature": known.signature},
        }

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        known = tree["learnt"]
        return cls(
            config=config,
            window=tree["window"],
            horizon=tree["horizon"] or math.inf,
            unit_seconds=tree["unit_seconds"],
            tick=tree["tick"],
            unix_unit=tree["unix_unit"],
            event=tree.get("event", ""),
            totals=tree.get("totals", False),
            memory=tree.get("memory") and stored.from_tree(Memory, tree["memory"], config),
            learnt=known and Learnt(known["ids"], known["start"], known["signature"]),
        )

    def duration(self, age: float) -> str:
        """Writes an age that is in the model's unit."""
        return "no limit" if age == math.inf else units.format_duration(age, self.unit_seconds)

    def configured_span(self) -> tuple[float, float]:
        data = self.config.data
        return units.parse_span(data.window, data.horizon, self.unit_seconds)

    def read(self, source: inputs.Source | Events, **fields: Any) -> Events:
        """In their own unit; `fields` are those of `reading.read_events`."""
        if isinstance(source, Events):
            return source
        data = self.config.data
        precedent = Precedent(
            columns=event_table.lasting(event_table.parse_columns(data.columns)),
            unit_seconds=units.parse_unit(data.time_unit) if data.time_unit else None,
            unitless=self.unit_seconds is None,
            event=self.event,
        )
        request = (
            self.memory.request if self.memory else attributes.Request(training=False, own=False)
        )
        fields |= {"precedent": precedent, "request": request, "counting": data.counting}
        events = reading.read_events(source, **fields)
        if len(events) and self.totals != (events.total is not None):
            ours, theirs = ("polled totals", "single events")[:: 1 if self.totals else -1]
            raise UserError(
                f"This model learnt from {ours}, and the input holds {theirs}. Train one on data "
                "like it, or name the column of totals with --columns=total=NAME."
            )
        if self.event and events.event not in ("", self.event):
            logger.warning(
                f"Warning: an event here is a {events.event}, and in training a {self.event}."
            )
        own = moments.in_unit(events, self.unit_seconds)
        self._check_clock(own)
        return own if events.unit_seconds is None or len(events) == 0 else events

    def _check_clock(self, events: Events) -> None:
        """Refuses times in another unit than training's, or too coarse for the model."""
        check_clock(events, self.window)
        ours, theirs = self.unix_unit, moments.unix_unit(events)
        if ours and theirs and ours != theirs:
            raise UserError(
                f"The training data's times seemed to be Unix {units.unit_name(ours)}, and these "
                f"{units.unit_name(theirs)}. Convert them, or train with data.time_unit set."
            )
        if self.tick is not None and events.tick > max(2 * self.tick, self.window / 10):
            tick = units.format_duration(events.tick, events.unit_seconds)
            raise UserError(
                f"These times move in steps of {tick}, as when dates have no time of day, and "
                "the model learnt from finer ones. Give exact times, or train on times like these."
            )

    def in_context(self, events: Events) -> Events:
        """In the model's unit, and with their context."""
        self.check_attributes(events)
        events = moments.in_unit(events, self.unit_seconds)
        return context.attach(events, self.memory) if self.memory else events

    def check_attributes(self, events: Events) -> None:
        """Warns of any that the model reads and the events lack."""
        if self.memory and self.memory.encodings and len(events):
            found = events.take(np.arange(1), np.zeros(1, int)).attributes
            attributes.check_found(self.memory.request, found)

    def complete(self, data: Events) -> Sample:
        events, span = self.in_context(data), (self.window, self.horizon)
        least, most = self.config.data.min_observed, self.config.data.max_observed
        rows, removed = select_cascades(events, *span, min_observed=least, max_observed=most)
        summary = selection_summary(len(events), removed)
        if len(rows) == 0:
            raise UserError(
                f"There is no complete cascade to score. {summary} Bring older cascades, or give "
                "--end if collection went on after the last event."
            )
        logger.info(summary)
        return Sample(
            events,
            rows,
            observe(events, *span, rows),
            select_cascades(events, *span, any_size=True)[0],
        )

    def has_seen(self, sample: Sample) -> np.ndarray:
        return self.learnt.among(sample.data, sample.rows, self.window, self.horizon)


def test_set(dataset: Dataset) -> Sample:
    """The test cascades."""
    rows = dataset.test_rows
    return Sample(dataset.events, rows, dataset.test, dataset.unfiltered(rows))


def about(dataset: Dataset) -> dict[str, Any]:
    """The data's size, and the error of its median as a forecast."""
    median, test = np.median(dataset.train.observed + dataset.train.growth), dataset.test
    errors = metrics.are(np.maximum(median, test.observed), test.observed + test.growth)
    return {"cascades": len(dataset), "removed": dataset.removed, "median_size_are": errors}
