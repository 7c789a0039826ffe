"""How the readers speak to the user: values that fit a line, and counts of what was repaired."""

import logging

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
        logger.info(f"{what}: {count:,}.")
