"""New events for a trained model, read as its own were."""

from collections.abc import Mapping
from typing import Any

from cascade_jax.cascades.trained import Trained
from cascade_jax.data import event_table, reading, units
from cascade_jax.data.events import Events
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
        columns=event_table.parse_columns(data.columns),
        unit_seconds=units.parse_unit(data.time_unit) if data.time_unit else None,
        unitless=trained.unit_seconds is None,
    )
    return reading.read_events(source, precedent=precedent, counting=data.counting, **fields)
