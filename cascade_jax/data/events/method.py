"""How an input's columns become counted events, at once or a partition at a time."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from cascade_jax.data import platforms
from cascade_jax.data.events import (
    Events,
    attributes,
    event_table,
    exports,
    moments,
    recording,
    starts,
)
from cascade_jax.data.events.recording import Recording, Tally
from cascade_jax.data.messages import logger
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import inputs, tables, units
from cascade_jax.data.tabular.inputs import Source
from cascade_jax.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Precedent:
    """How a model's training data was read, which later files follow where they can.

    Attributes:
        columns: Its other column names. Those that a file lacks give way to the standard ones.
        unit_seconds: The unit that was named for its numbers, or None.
        unitless: Whether its times were numbers of an unknown unit.
        event: What was counted in it; see `Events`.
    """

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    unit_seconds: float | None = None
    unitless: bool = False
    event: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """How an input is read, whether at once or a partition at a time.

    Attributes:
        listed: Whether there is a table of items that names cascades.
        started: Whether starts are to be taken from the items.
    """

    renamed: dict[str, str]
    unit: float | None
    precedent: Precedent
    request: attributes.Request
    repeats: bool
    listed: bool = False
    started: bool = False

    def items_wanted(self, *required: str) -> tables.Wanted:
        return starts.items_wanted({**self.precedent.columns, **self.renamed}, *required)

    def beside(self, items: Source | None) -> Self:
        """For input that comes with these items. With attributes, they need no `start`."""
        if items is None:
            return self

        def has(*required: str) -> bool:
            return any(tables.has(x, self.items_wanted(*required)) for x in inputs.parts(items))

        started = not ((listed := has()) and self.request.kinds) or has("start")
        return dataclasses.replace(self, listed=listed, started=started)

    @property
    def settings(self) -> dict[str, str]:
        """For a platform's export."""
        return {event_table.EVENT: self.precedent.event, **self.precedent.columns, **self.renamed}

    def platform(self, parts: list[inputs.Part]) -> Platform | None:
        """The one whose reader is to be used."""
        platform = platforms.recognise(parts, event_table.names_in(self.precedent.columns))
        if platform and platform.shape == "daily":
            raise tables.MissingColumn(
                f"{parts[0]} is daily views from {platform.name}, not events."
            )
        if platform and event_table.names_in(self.renamed):
            exports.check_names(platform, parts, self.renamed, self.started)
            return None
        return platform

    def with_names[Result](self, read: Callable[[dict[str, str]], Result]) -> Result:
        """Reads an event table with as many of the precedent's column names as it has."""
        usual = {
            ours: theirs
            for ours, theirs in self.precedent.columns.items()
            if ours not in self.renamed and theirs not in self.renamed.values()
        }
        while True:
            try:
                return read(usual | self.renamed)
            except tables.MissingColumn as missing:
                if missing.column not in usual:
                    raise
                # The table is laid out anew, so its standard names mean what they say.
                del usual[missing.column]
                usual = {ours: x for ours, x in usual.items() if x not in event_table.COLUMNS}

    def table(self, source: Source, items: Source | None, whole: Whole) -> Recording:
        unit, plain = self.unit or self.precedent.unit_seconds, self.precedent.unitless
        rest = items if self.started else None, unit, self.request, whole
        return self.with_names(
            lambda names: event_table.read_event_table(source, names, *rest, expect_numbers=plain)
        )

    def export(
        self, platform: Platform, export: Export, items: Source | None, whole: Whole
    ) -> Recording:
        own = items if self.started else None
        return exports.to_recording(platform, export, self.settings, own, self.request, whole)

    def count(self, found: Recording, items: Source | None, whole: Whole) -> tuple[Events, Tally]:
        """Adds the items' attributes, and applies the counting rules."""
        rows, request = found.rows, self.request
        if len(rows.ids):
            own = dict(rows.attributes)
            if self.listed and (request.kinds or request.training):
                own |= attributes.from_items(
                    items, self.items_wanted(), request, rows.ids, whole=whole
                )
            if request.training:
                attributes.check_found(request, own)
            found = dataclasses.replace(found, rows=dataclasses.replace(rows, attributes=own))
        if self.unit is None and self.precedent.unit_seconds and not found.dated:
            found = _in_usual_unit(found, self.precedent.unit_seconds)
        return recording.count(found, repeats=self.repeats)


def _in_usual_unit(found: Recording, unit: float) -> Recording:
    """Takes plain numbers to be in the training data's unit, unless the file suggests another."""
    name = units.unit_name(unit)
    latest = np.nan_to_num(found.origin).max(initial=0) + np.median(found.rows.time[:1000])
    suggested = {found.unit_seconds, units.of_unix_time(latest)}
    if suggested - {None, unit} or latest * unit > moments.FAR_FUTURE:
        raise UserError(
            f"The training data's times were in {name}, and these seem not to be. "
            "Name their unit with --time_unit."
        )
    logger.info(f"Taking the times as {name}, as in training; --time_unit names another unit.")
    return dataclasses.replace(found, unit_seconds=unit)
