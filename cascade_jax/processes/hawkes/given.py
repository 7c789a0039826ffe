"""Reading and checking the arguments of the Python interface: numbers, and one cascade."""

import contextlib
import dataclasses
import datetime
import math
import numbers
import re
import secrets
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from cascade_jax.data.tabular import tables, units
from cascade_jax.errors import UserError
from cascade_jax.processes.hawkes.histories import Histories, Marks, log_marks

_UNIX_TIME = 1e8
_WANTED = tables.Wanted({name: [name] for name in ("cascade", "time", "followers")}, ["time"])


def check_number(
    name: str, value: Any, least: float = 0, *, inclusive: bool = False, infinite: bool = False
) -> None:
    """Refuses all but a number above `least`, or from it on if `inclusive`."""
    if not (
        isinstance(value, numbers.Real)
        and not isinstance(value, np.timedelta64)
        and (float(value) >= least if inclusive else float(value) > least)
        and (infinite or math.isfinite(value))
    ):
        limit = f"of at least {least:g}" if inclusive else f"above {least:g}"
        raise UserError(f"{name} must be a number {limit}, not {value!r}.")


def check_whole(name: str, value: Any, least: int = 0) -> int:
    """Refuses all but a whole number from `least` on."""
    check_number(name, value, least, inclusive=True)
    if value != int(value):
        raise UserError(f"{name} must be a whole number, not {value}.")
    return int(value)


def read_seed(seed: Any) -> int:
    """A caller's seed, where None means a fresh one."""
    return secrets.randbits(31) if seed is None else check_whole("seed", seed)


def as_numbers(name: str, values: Any) -> np.ndarray:
    """[values] float64, with NaN for blanks."""
    try:
        if hasattr(values, "to_numpy") and hasattr(values, "isna"):
            values = values.astype("float64").to_numpy()
        if np.asarray(values).dtype.kind in "Mm":
            raise UserError(f"The {name} must be numbers, not date-times or durations.")
        found = np.atleast_1d(np.asarray(values, np.float64))
    except (TypeError, ValueError) as error:
        raise UserError(f"The {name} must be numbers: {error}.") from None
    if found.ndim != 1:
        raise UserError(f"The {name} must be a flat list, not one of shape {found.shape}.")
    return found


@dataclasses.dataclass(frozen=True)
class Given:
    """One cascade's events up to its window, in order of time.

    Attributes:
        age: [events] time since the first.
        followers: [events] NaN where unknown.
        unit_seconds: 1 if the times were date-times or durations, and otherwise None.
    """

    age: np.ndarray
    followers: np.ndarray
    window: float
    unit_seconds: float | None

    @classmethod
    def read(cls, times: Any, followers: Any = None, window: Any = None) -> Self:
        """See `single.Hawkes` for the arguments."""
        if hasattr(times, "columns"):
            times, followers = _columns(times, followers)
        time, unit = _seconds(times)
        if len(time) == 0:
            raise UserError("A cascade needs at least one event, its root.")
        if not (finite := np.isfinite(time)).all():
            raise UserError(f"The time at position {finite.argmin()} is {time[finite.argmin()]}.")
        counts = as_numbers("follower counts", time * np.nan if followers is None else followers)
        if len(counts) != len(time):
            raise UserError(f"There are {len(time)} times, but {len(counts)} follower counts.")
        if (wrong := (counts < 0) | np.isinf(counts)).any():
            place = wrong.argmax()
            raise UserError(f"The follower count at position {place} is {counts[place]:g}.")
        order = np.argsort(time, kind="stable")
        whole = cls(time[order] - time.min(), counts[order], math.inf, unit)
        end = whole.age[-1] if window is None else whole.duration("window", window)
        if _UNIX_TIME < time.min() <= end < math.inf:
            raise UserError(f"The window ({end:.15g}) must be an age, not a moment on the clock.")
        seen = whole.age <= end
        return cls(whole.age[seen], whole.followers[seen], float(end), unit)

    def duration(self, name: str, value: Any) -> float:
        """An age in this cascade's unit, from a number or, for date-times, from text as in `1h`."""
        if self.unit_seconds and isinstance(value, np.timedelta64):
            value = value / np.timedelta64(1, "s")
        if self.unit_seconds and hasattr(value, "total_seconds"):
            value = value.total_seconds()
        if self.unit_seconds and isinstance(value, str):
            value = units.parse_duration(value, self.unit_seconds, name, zero=True)
        check_number(f"The {name}, in the unit of the times,", value, inclusive=True, infinite=True)
        return float(value)

    def horizon(self, value: Any) -> float:
        """A horizon, where None means no limit."""
        horizon = math.inf if value is None else self.duration("horizon", value)
        if horizon < self.window:
            raise UserError(
                f"The horizon ({horizon:g}) is before the window ({self.window:g}). Both count "
                "from the cascade's first event."
            )
        return horizon

    def histories(self, marks: Marks) -> Histories:
        """This cascade, where an unknown follower count is the typical one."""
        log_mark = np.nan_to_num(log_marks(self.followers), nan=marks.log_typical)
        return Histories(np.array([0, len(self.age)]), self.age, log_mark, np.array([self.window]))


def _columns(table: Any, followers: Any) -> tuple[Any, Any]:
    header = [str(name) for name in table.columns]
    found = {name: table[table.columns[place]] for name, place in _WANTED.find(header).items()}
    if "time" not in found:
        raise UserError(f"The table has no `time` column, only {', '.join(header)}.")
    if "cascade" in found and (count := found["cascade"].nunique()) > 1:
        raise UserError(
            f"The table holds {count:,} cascades. Select one, or fit them all with "
            'cascade_jax.fit(events, window, horizon, model="hawkes").'
        )
    return found["time"], found.get("followers") if followers is None else followers


def _seconds(times: Any) -> tuple[np.ndarray, float | None]:
    """Plain numbers as they are; date-times and durations as seconds from the first."""
    try:
        array = np.asarray(times)
    except ValueError:
        raise UserError("The times must be one flat list, of one cascade.") from None
    if array.dtype.kind in "OMmU" and array.ndim == 1:
        series = pd.Series(times).infer_objects()
        first = next(iter(series), None)
        if isinstance(first, str | datetime.date) and re.match(r"\d{4}-", str(first)):
            with contextlib.suppress(ValueError):
                series = pd.to_datetime(series, format="ISO8601", utc=True)
        if series.dtype.kind in "Mm":
            return (series - series.min()).dt.total_seconds().to_numpy(), 1.0
    return as_numbers("times, unless they are date-times,", times), None
