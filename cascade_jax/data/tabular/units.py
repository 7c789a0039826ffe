"""Units of time, and durations such as `90s`, `1h` or `3y`."""

import fractions
import math
import re

from cascade_jax.errors import UserError

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
YEAR = 365.25 * DAY
MONTH = YEAR / 12

# Seconds, then the symbol, the name and other spellings.
_UNITS = (
    (YEAR, "y", "year", "yr"),
    (MONTH, "mo", "month"),
    (7 * DAY, "w", "week", "wk"),
    (DAY, "d", "day"),
    (HOUR, "h", "hour", "hr"),
    (MINUTE, "min", "minute", "m"),
    (1.0, "s", "second", "sec"),
    (1e-3, "ms", "millisecond"),
    (1e-6, "us", "microsecond"),
    (1e-9, "ns", "nanosecond"),
)
_DURATION = re.compile(r"(\d+\.?\d*(?:e[+-]?\d{1,3})?|\.\d+)\s*([a-z]*)")


def parse_unit(text: str) -> float:
    """Returns the seconds in a unit such as `ms` or `minutes`."""
    word = text.strip().lower()
    spellings = {spelling: seconds for seconds, *own in _UNITS for spelling in own}
    for spelling in (word, word.removesuffix("s")):  # In that order: `ms` is no plural of `m`.
        if spelling in spellings:
            return spellings[spelling]
    symbols = ", ".join(unit[1] for unit in reversed(_UNITS))
    raise UserError(f"Unknown unit of time {text!r}. Use one of {symbols}, or its full name.")


def unit_name(unit_seconds: float | None) -> str:
    """Names a unit in the plural."""
    return next((f"{unit[2]}s" for unit in _UNITS if unit[0] == unit_seconds), "time units")


def of_unix_time(moment: float) -> float | None:
    """The seconds in the unit that makes a number a Unix time from 2001 to 2055; None if none."""
    return next((x for x in (1.0, 1e-3, 1e-6, 1e-9) if 1e9 <= moment * x < 2.7e9), None)


def parse_duration(
    text: str | float, unit_seconds: float | None, what: str = "duration", *, zero: bool = False
) -> float:
    """Returns a positive duration in the data's unit, which a bare number is already in.

    Args:
        text: As in `3600`, `90s`, `1.5h` or `3y`.
        unit_seconds: Length of the data's unit, or None when unknown.
        what: The setting's name, for messages.
        zero: Whether to allow 0 too.
    """
    match = _DURATION.fullmatch(str(text).strip().lower())
    if not match or float(match[1]) == math.inf or (float(match[1]) == 0 and not zero):
        raise UserError(
            f"The {what} must be a positive number, alone or with a unit as in 90s, 1h or 3y, "
            f"but it is {str(text)!r}."
        )
    if not match[2]:
        return float(match[1])
    seconds = parse_unit(match[2])
    if unit_seconds is None:
        raise UserError(
            f"The {what} is {text}, but the data's times are plain numbers of an unknown unit. "
            "Name it with --time_unit (data.time_unit in a config), as in seconds, ms or days, "
            f"or give the {what} as a bare number in that unit."
        )
    # As decimals, so that 1.1h is 3960 seconds exactly.
    count, size, unit = (fractions.Fraction(str(x)) for x in (match[1], seconds, unit_seconds))
    return float(count * size / unit)


def parse_span(
    window: str | float, horizon: str | float, unit_seconds: float | None
) -> tuple[float, float]:
    """Returns the window and the horizon in the data's unit; an empty horizon is infinite."""
    if window == "":
        raise UserError(
            "Say how long to observe each cascade with --window (data.window in a config), "
            "as in 1h or 3600."
        )
    first = parse_duration(window, unit_seconds, "window")
    last = math.inf if horizon == "" else parse_duration(horizon, unit_seconds, "horizon")
    if last <= first:
        raise UserError(
            f"The horizon ({horizon}) must be later than the window ({window}). "
            "Both count from a cascade's start."
        )
    return first, last


def check_span(window: str | float, horizon: str | float) -> None:
    """Raises what `parse_span` would for any unit, so that a slip costs no reading of data."""
    parse_span(window, "", 1.0)
    if horizon != "":
        parse_duration(horizon, 1.0, "horizon")


def format_duration(duration: float, unit_seconds: float | None) -> str:
    """Writes a duration in the largest of years, days, hours, minutes and seconds that suits it."""
    if unit_seconds is None:
        return f"{duration:.15g}"
    seconds = duration * unit_seconds
    sizes = (("y", YEAR), ("d", 2 * DAY), ("h", HOUR), ("min", MINUTE))
    symbol = next((symbol for symbol, least in sizes if seconds >= least), "s")
    return f"{seconds / parse_unit(symbol):.4g}{symbol}"
