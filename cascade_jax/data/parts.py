"""What data sets of every kind share: three parts of labelled examples, and how they are split.

`dataset` filters cascades and `daily_dataset` cuts windows. Both put their rows in order of start,
divide them here as `data.split` says, and return a subclass of `Parts`.
"""

import abc
import dataclasses
import functools
import hashlib
import math
import random
from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa

from cascade_jax.config import DataConfig
from cascade_jax.data.ragged import Named
from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

FEW_TO_VALIDATE = 30
SPLITS = ("time", "embargo", "random")
AUTHORS_SPLITS = ("deephawkes", "casflow")  # For cascades only.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Parts[Examples](abc.ABC):
    """Examples to train, validate and test on.

    Attributes:
        rows: [kept] all that passed the filters, even any that the split leaves out.
        train_rows: [train]. Like the next two, some of `rows`.
        validation_rows: [validation].
        test_rows: [test].
        removed: How many cascades or items each filter removed, in the order applied.
    """

    rows: np.ndarray
    train_rows: np.ndarray
    validation_rows: np.ndarray
    test_rows: np.ndarray
    removed: dict[str, int]

    @abc.abstractmethod
    def examples(self, rows: np.ndarray) -> Examples:
        """Those of some rows, with their labels."""

    @abc.abstractmethod
    def _contents(self) -> Iterator[np.ndarray | pa.Array]:
        """The arrays that `fingerprint` hashes. Stored workdirs rely on these bytes."""

    def __len__(self) -> int:
        return len(self.train_rows) + len(self.validation_rows) + len(self.test_rows)

    @functools.cached_property
    def train(self) -> Examples:
        return self.examples(self.train_rows)

    @functools.cached_property
    def validation(self) -> Examples:
        return self.examples(self.validation_rows)

    @functools.cached_property
    def test(self) -> Examples:
        return self.examples(self.test_rows)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the three parts, whatever the file and the order of its rows."""
        digest = hashlib.sha256()
        for values in self._contents():
            for array in [values] if isinstance(values, np.ndarray) else arrow.text_buffers(values):
                digest.update(array.size.to_bytes(8, "little"))
                digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()[:16]

    def shifted(self) -> Self:
        """The same with nothing to test on: the test part validates, and all the rest trains."""
        train, test = self.rows[~np.isin(self.rows, self.test_rows)], self.test_rows
        return dataclasses.replace(self, train_rows=train, validation_rows=test, test_rows=test[:0])


def attribute_contents(attributes: Named) -> Iterator[np.ndarray | pa.Array]:
    """What a fingerprint hashes of them."""
    for name, x in sorted(attributes.items()):
        yield from [pa.array([name]), np.nan_to_num(x, nan=-1) if isinstance(x, np.ndarray) else x]


def selection_summary(count: int, removed: dict[str, int], noun: str = "cascades") -> str:
    """Says how many of `count` were kept, and why the others were not."""
    reasons = ", ".join(f"{number:,} ({name})" for name, number in removed.items() if number)
    kept = f"Kept {count - sum(removed.values()):,} of {count:,} {noun}"
    return f"{kept}; removed {reasons}." if reasons else f"{kept}."


def check_split(data: DataConfig) -> None:
    """Refuses an unknown split, or shares that leave nothing to train on."""
    if data.split not in (known := SPLITS + AUTHORS_SPLITS):
        raise UserError(f"Unknown data.split {data.split!r}. Use one of {', '.join(known)}.")
    shares = data.validation_share, data.test_share
    if not (min(shares) > 0 and sum(shares) < 1):
        raise UserError(
            f"data.validation_share ({shares[0]}) and data.test_share ({shares[1]}) must be "
            "positive and add up to less than 1."
        )


def by_start(ids: pa.Array, start: np.ndarray) -> np.ndarray:
    """[rows] positions in order of `start` and then of id, so that the file's order is lost."""
    order = arrow.sort_order(ids)
    return order[np.argsort(start[order], kind="stable")]


def split(rows: np.ndarray, start: np.ndarray, data: DataConfig, seed: int) -> list[np.ndarray]:
    """Divides cascades into three parts, each in the order given.

    Args:
        rows: [kept] indices into the events, in order of start.
        start: [cascades] of all the events.
    """
    if data.split not in AUTHORS_SPLITS:
        return [rows[part] for part in positions(len(rows), data, seed)]
    if data.split == "deephawkes":  # Lines are ranked as in the authors' scripts.
        order = np.lexsort([rows, np.nan_to_num(start[rows])])
    else:
        order = np.argsort(rows)
        random.Random(0).shuffle(order)
    # Rank r is before a cut if r < share * count, in floating point as in their scripts.
    shares = 1 - data.validation_share - data.test_share, 1 - data.test_share
    cuts = [math.ceil(len(rows) * round(share, 9)) for share in shares]
    return [rows[np.sort(x)] for x in np.split(order, cuts)]


def positions(count: int, data: DataConfig, seed: int) -> list[np.ndarray]:
    """Divides `arange(count)` into three ascending parts, at random or in turn."""
    order = np.arange(count)
    if data.split == "random":
        order = np.random.default_rng(seed).permutation(count)
    shares = np.array([data.validation_share + data.test_share, data.test_share])
    held_out, test = np.ceil(np.round(count * shares, 6)).astype(int)
    cuts = max(count - max(held_out, test + 1), 0), count - test
    return [np.sort(part) for part in np.split(order, cuts)]
