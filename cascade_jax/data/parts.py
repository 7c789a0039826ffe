"""What data sets of every kind share: three parts of labelled examples, and a hash of them."""

import abc
import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np

FEW_TO_VALIDATE = 30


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
    def _contents(self) -> Iterator[np.ndarray]:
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
        for array in self._contents():
            digest.update(array.size.to_bytes(8, "little"))
            digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()[:16]

    def shifted(self) -> Self:
        """The same with nothing to test on: the test part validates, and all the rest trains."""
        train, test = self.rows[~np.isin(self.rows, self.test_rows)], self.test_rows
        return dataclasses.replace(self, train_rows=train, validation_rows=test, test_rows=test[:0])


def selection_summary(count: int, removed: dict[str, int], noun: str = "cascades") -> str:
    """Says how many of `count` were kept, and why the others were not."""
    reasons = ", ".join(f"{number:,} ({name})" for name, number in removed.items() if number)
    kept = f"Kept {count - sum(removed.values()):,} of {count:,} {noun}"
    return f"{kept}; removed {reasons}." if reasons else f"{kept}."
