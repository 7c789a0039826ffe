"""Dividing cascades among training, validation and testing."""

import math
import random

import numpy as np

from cascade_jax.config import DataConfig
from cascade_jax.data.events import Events
from cascade_jax.errors import UserError

SPLITS = ("time", "embargo", "random", "deephawkes", "casflow")


def check(data: DataConfig) -> None:
    """Refuses an unknown split, or shares that leave nothing to train on."""
    if data.split not in SPLITS:
        raise UserError(f"Unknown data.split {data.split!r}. Use one of {', '.join(SPLITS)}.")
    shares = data.validation_share, data.test_share
    if not (min(shares) > 0 and sum(shares) < 1):
        raise UserError(
            f"data.validation_share ({shares[0]}) and data.test_share ({shares[1]}) must be "
            "positive and add up to less than 1."
        )


def split(rows: np.ndarray, start: np.ndarray, data: DataConfig, seed: int) -> list[np.ndarray]:
    """Divides cascades into three parts, each in the order given.

    Args:
        rows: [kept] indices into the events, in order of start.
        start: [cascades] of all the events.
    """
    if data.split not in ("deephawkes", "casflow"):
        return [rows[part] for part in positions(len(rows), data, seed)]
    # Rank r is before a cut if r < share * count, in floating point as in their scripts.
    shares = 1 - data.validation_share - data.test_share, 1 - data.test_share
    cuts = [math.ceil(len(rows) * round(share, 9)) for share in shares]
    return [rows[np.sort(x)] for x in np.split(_authors_order(rows, start, data.split), cuts)]


def positions(count: int, data: DataConfig, seed: int) -> list[np.ndarray]:
    """Divides `arange(count)` into three ascending parts, at random or in turn."""
    order = np.arange(count)
    if data.split == "random":
        order = np.random.default_rng(seed).permutation(count)
    shares = np.array([data.validation_share + data.test_share, data.test_share])
    held_out, test = np.ceil(np.round(count * shares, 6)).astype(int)
    cuts = max(count - max(held_out, test + 1), 0), count - test
    return [np.sort(part) for part in np.split(order, cuts)]


def _authors_order(rows: np.ndarray, start: np.ndarray, name: str) -> np.ndarray:
    """[kept] positions in `rows`, ranked as that project's script ranks the lines of its file."""
    if name == "deephawkes":
        return np.lexsort([rows, np.nan_to_num(start[rows])])
    order = np.argsort(rows).tolist()
    random.Random(0).shuffle(order)
    return np.array(order, np.int64)


def embargo(
    events: Events, window: float, horizon: float, parts: list[np.ndarray]
) -> list[np.ndarray]:
    """Drops the cascades whose label was not yet known at the first test forecast."""
    train, validation, test = parts
    if horizon == math.inf or np.isnan(events.start[test]).any():
        raise UserError(
            "data.split=embargo needs a horizon and each cascade's start. "
            "Set data.horizon and give absolute times, or use data.split=time."
        )
    before = np.concatenate([train, validation])
    kept = before[events.start[before] + horizon <= events.start[test].min() + window]
    # Divided anew, since the embargo falls on the latest cascades, which are the validation's.
    num_train = len(kept) - math.ceil(len(kept) * len(validation) / max(len(before), 1))
    return [kept[:num_train], kept[num_train:], test]
