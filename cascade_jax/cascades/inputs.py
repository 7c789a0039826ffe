"""New events for a trained model, read as its own were."""

from collections.abc import Mapping
from typing import Any

from cascade_jax.cascades.trained import Trained
from cascade_jax.data import dataset
from cascade_jax.data.events import Events, event_table, reading, recording
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError


def refuse_daily(fields: Mapping[str, Any]) -> None:
    """Refuses, for a model of cascades, the options that only daily series have."""
    for name in sorted({"promotion", "tweets"} & set(fields)):
        raise UserError(f"--{name} is for daily series, and this is a model of cascades.")


def read_new(trained: Trained, source: reading.Source, **fields: Any) -> Events:
    """Reads events in their own unit; `fields` are those of `reading.read_events`."""
    refuse_daily(fields)
    data = trained.config.data
    precedent = reading.Precedent(
        columns=event_table.lasting(event_table.parse_columns(data.columns)),
        unit_seconds=units.parse_unit(data.time_unit) if data.time_unit else None,
        unitless=trained.unit_seconds is None,
    )
    events = reading.read_events(source, precedent=precedent, counting=data.counting, **fields)
    _check_clock(trained, recording.in_unit(events, trained.unit_seconds))
    return events


def _check_clock(trained: Trained, events: Events) -> None:
    """Refuses times in another unit than training's, or too coarse for what the model learnt."""
    dataset.check_clock(events, trained.window)
    ours, theirs = trained.unix_unit, recording.unix_unit(events)
    if ours and theirs and ours != theirs:
        raise UserError(
            f"The training data's times seemed to be Unix {units.unit_name(ours)}, and these "
            f"{units.unit_name(theirs)}. Convert them, or train with data.time_unit set."
        )
    if trained.tick is not None and events.tick > max(2 * trained.tick, trained.window / 10):
        tick = units.format_duration(events.tick, events.unit_seconds)
        raise UserError(
            f"These times move in steps of {tick}, as when dates have no time of day, and the "
            "model learnt from finer ones. Give exact times, or train on times like these."
        )
