"""How the readers speak to the user: values that fit a line, and counts of what was repaired."""

import contextlib
import contextvars
import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

IN_COLUMNS = "--columns (data.columns in a config)"

logger = logging.getLogger("cascade_jax")


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def quote(text: str) -> str:
    """Quotes a value, cut to a readable length."""
    return repr(_shortened(text))


def printable(text: str) -> str:
    """Cuts an id to a readable length, and spells out its control characters."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in _shortened(text))


def name_some(ids: pa.Array, rows: np.ndarray) -> str:
    """Names the first few of the `ids` at some positions [rows]."""
    names = ", ".join(quote(x) for x in ids.take(rows[:3]).to_pylist())
    return f"{names} and {len(rows) - 3:,} more" if len(rows) > 3 else names


def counted(count: int, noun: str) -> str:
    """As in `1 item` and `1,200 items`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def report_count(what: str, count: int) -> None:
    """Logs how many rows or cascades were repaired or left out, if any were."""
    if count:
        logger.info("%s: %s.", what, Count(count))


class Count(int):
    """As an argument of a log message, it is added up over the partitions of an input."""

    def __str__(self) -> str:
        return f"{int(self):,}"


class Said(NamedTuple):
    """A log message that has been held back."""

    level: int
    text: str
    arguments: Any


_held: contextvars.ContextVar[list[Said] | None] = contextvars.ContextVar("held", default=None)


def _passes(record: logging.LogRecord) -> bool:
    if (held := _held.get()) is not None:
        held.append(Said(record.levelno, record.msg, record.args))
    return held is None


logger.addFilter(_passes)


@contextlib.contextmanager
def held_back() -> Iterator[list[Said]]:
    """Collects what this thread logs, for `repeat`."""
    said: list[Said] = []
    with _held.set(said):
        yield said


def repeat(said: Iterable[Said]) -> None:
    """Logs once the messages that differ only in their `Count`s, with the sums of those."""
    merged: dict[tuple, list[Any]] = {}
    for level, text, arguments in said:
        key = level, text, *(x for x in arguments if not isinstance(x, Count))
        pairs = zip(arguments, merged.get(key, [0] * len(arguments)), strict=True)
        merged[key] = [Count(x + y) if isinstance(x, Count) else x for x, y in pairs]
    for (level, text, *_), arguments in merged.items():
        logger.log(level, text, *arguments)
