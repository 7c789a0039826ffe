"""A row of features for each example, and a base estimate of its growth.

The base estimate is in proportion to the events in the latest half of the window. Models learn its
residual, so that even trees can follow cascades larger than any they have seen.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Events
from cascade_jax.data.events.moments import on_clock
from cascade_jax.models.features import extras
from cascade_jax.models.features.prefixes import Prefixes, RunningTotals, as_matrix, prefixes_of
from cascade_jax.models.features.questions import LONGEST, YOUNGEST

_HIDDEN_FRACTION = 0.08
_WEIGHT_OF_EXTRAS = 0.4  # Most say little, so a network should be slow to rely on them.
TIMING = "timing"


class Summary(NamedTuple):
    """Some cascades, each at one age and with one horizon.

    Attributes:
        prefixes: Those cascades.
        matrix: [examples, columns], standardised; zero for what is not known.
        groups: [columns] the extra that each belongs to, or TIMING.
        base: [examples] the base estimate of log2(growth + 1).
        known: For each of the model's extras, [examples] True where the cascade has it.
    """

    prefixes: Prefixes
    matrix: np.ndarray
    groups: np.ndarray
    base: np.ndarray
    known: dict[str, np.ndarray]

    def without(self, extra: str) -> np.ndarray:
        """The `matrix` as it would be if an extra were not known. Its last column says so."""
        matrix, columns = self.matrix.copy(), np.flatnonzero(self.groups == extra)
        matrix[:, columns] = columns == columns[-1:]
        return matrix


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summaries:
    """Which features the training data offered, and how they are scaled.

    Attributes:
        window: The data set's, which ages are measured against.
        tick: The step of the data's clock, such as a day; 0 if ages are not whole numbers.
        extras: The groups that are read beside the timing; see `features.extras`.
        center: [columns] subtracted from the features.
        scale: [columns] divides them.
        offset: Added to the base estimate, to make its mean residual in training 0.
    """

    window: float
    tick: float
    extras: Sequence[str]
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    offset: float = 0.0

    @classmethod
    def of_dataset(cls, dataset: Dataset, extras: Sequence[str]) -> Self:
        """Without any scaling."""
        age = dataset.train.events.age
        whole = dataset.events.total is None and (age % 1 == 0).all() and age.max() < 2**62
        tick = float(np.gcd.reduce(age.astype(np.int64))) if whole else 0.0
        return cls(window=dataset.window, tick=tick, extras=extras)

    def totals(self, events: Events) -> RunningTotals:
        return extras.totals(events, self.extras)

    def scaled_to(self, sample: Summary, log2_growth: np.ndarray) -> Self:
        """Sets the scaling from training examples, as summarised without any."""
        matrix = np.ma.masked_invalid(sample.matrix)
        weight = np.where(np.isin(sample.groups, [TIMING, "links"]), 1, _WEIGHT_OF_EXTRAS)
        return dataclasses.replace(
            self,
            center=matrix.mean(axis=0).filled(0).astype(np.float32),
            scale=(np.maximum(matrix.std(axis=0).filled(1), 0.05) / weight).astype(np.float32),
            offset=float(np.mean(log2_growth - sample.base)),
        )

    def of(
        self,
        totals: RunningTotals,
        rows: np.ndarray,
        window: np.ndarray,
        horizon: np.ndarray,
        hide: np.random.Generator | None = None,
        oldest: float = np.inf,
    ) -> Summary:
        """Summarises cascades `rows` at `window`, for `horizon`; each is [examples].

        Args:
            hide: Hides each extra from a few examples, to learn to serve input that lacks it.
            oldest: Older cascades are described as if they were of this age.
        """
        exact, window = window, np.maximum(window, self.window * YOUNGEST)
        window = on_clock(window, self.tick)
        prefixes = prefixes_of(totals, rows, window, exact)
        ahead = np.log(np.clip(horizon / window, 1.0, LONGEST))
        base = np.log2(1 + (prefixes.recent(0.5) + 0.3) * np.log2(1 + ahead))
        age = np.log(np.minimum(window, oldest) / self.window)
        spans = {"age": age, "horizon": age + ahead, "ahead": np.log(ahead + 0.01)}
        blocks = [as_matrix(prefixes.timing() | spans | {"base": base})]
        known, together = {}, hide and hide.random(len(rows)) < _HIDDEN_FRACTION / 2
        for name in self.extras:
            blocks.append(block := extras.columns(name, prefixes, exact))
            if hide and extras.is_attribute(name):  # Most often all are lacking, or none.
                block[together | (hide.random(len(rows)) < _HIDDEN_FRACTION / 4)] = np.nan
            elif hide:
                block[hide.random(len(rows)) < _HIDDEN_FRACTION] = np.nan
            known[name] = ~np.isnan(block[:, 0])
        matrix = np.hstack(blocks)
        groups = np.repeat([TIMING, *self.extras], [block.shape[1] for block in blocks])
        if self.center is not None and self.scale is not None:
            matrix = np.nan_to_num((matrix - self.center) / self.scale, copy=False)
            matrix = np.column_stack([matrix, *(~x for x in known.values())])
            groups = np.append(groups, list(known))
        return Summary(prefixes, matrix, groups, base + self.offset, known)
