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
from cascade_jax.data.tabular import units
from cascade_jax.models.features.prefixes import Prefixes, RunningTotals, as_matrix
from cascade_jax.models.features.questions import LONGEST, YOUNGEST

_HIDDEN_FRACTION = 0.08
_EXTRAS = {"links": Prefixes.shape, "followers": Prefixes.audience, "clock": Prefixes.clock}


class Summary(NamedTuple):
    """Some cascades, each at one age and with one horizon.

    Attributes:
        prefixes: Those cascades.
        matrix: [examples, columns], standardised; zero for what is not known.
        base: [examples] the base estimate of log2(growth + 1).
        known: For each of the model's extras, [examples] True where the cascade has it.
    """

    prefixes: Prefixes
    matrix: np.ndarray
    base: np.ndarray
    known: dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summaries:
    """Which features the training data offered, and how they are scaled.

    Attributes:
        window: The data set's, which ages are measured against.
        tick: The step of the data's clock, such as a day; 0 if ages are not whole numbers.
        extras: Those of "links", "followers" and "clock" that are read beside the timing.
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
    def choose(cls, dataset: Dataset, *, context: bool) -> Self:
        """Takes what the training cascades have; without `context`, only timing and shape."""
        events = dataset.train.events
        days = (events.unit_seconds or np.nan) / units.DAY
        # A cycle seen only once or twice cannot be told from a trend.
        daily = dataset.window * days < 7 and np.ptp(events.start) * days > 2
        offered = {
            "links": (events.parent > 0).any(),
            "followers": context and _known(events, "followers").any(),
            "clock": context and events.unix_clock and daily,
        }
        whole = (events.age % 1 == 0).all() and events.age.max() < 2**62
        return cls(
            window=dataset.window,
            tick=float(np.gcd.reduce(events.age.astype(np.int64))) if whole else 0.0,
            extras=[name for name, has in offered.items() if has],
        )

    def totals(self, events: Events) -> RunningTotals:
        """Prepares events, with follower counts if and only if the model reads them."""
        followers = None
        if "followers" in self.extras:
            blank = np.full(len(events.age), np.nan, np.float32)
            followers = blank if events.followers is None else events.followers
        return RunningTotals(dataclasses.replace(events, followers=followers))

    def scaled_to(self, sample: Summary, log2_growth: np.ndarray) -> Self:
        """Sets the scaling from training examples, as summarised without any."""
        return dataclasses.replace(
            self,
            center=sample.matrix.mean(axis=0),
            scale=np.maximum(sample.matrix.std(axis=0), np.float32(0.05)),
            offset=float(np.mean(log2_growth - sample.base)),
        )

    def of(
        self,
        totals: RunningTotals,
        rows: np.ndarray,
        window: np.ndarray,
        horizon: np.ndarray,
        hide: np.random.Generator | None = None,
    ) -> Summary:
        """Summarises cascades `rows` at `window`, for `horizon`; each is [examples].

        Args:
            hide: Hides each extra from a few examples, to learn to serve input that lacks it.
        """
        window = np.maximum(window, self.window * YOUNGEST)
        if self.tick:  # With daily dates, ages 2.1 and 2.9 both mean three whole days seen.
            window = np.ceil(window / self.tick) * self.tick
        prefixes = Prefixes(totals, rows, window)
        ahead = np.log(np.clip(horizon / window, 1.0, LONGEST))
        base = np.log2(1 + (prefixes.end - prefixes.since(0.5) + 0.3) * np.log2(1 + ahead))
        age = np.log(window / self.window)
        spans = {"age": age, "horizon": age + ahead, "ahead": np.log(ahead + 0.01)}
        blocks = [as_matrix(prefixes.timing() | spans | {"base": base})]
        known = {}
        for name in self.extras:
            known[name] = _known(totals.events, name)[rows]
            if hide:
                known[name] &= hide.random(len(rows)) > _HIDDEN_FRACTION
            blocks.append(as_matrix(_EXTRAS[name](prefixes)))
        matrix = np.hstack(blocks)
        if self.center is not None and self.scale is not None:
            has = np.column_stack([np.ones(len(rows), bool), *known.values()])
            shown = np.repeat(has, [block.shape[1] for block in blocks], axis=1)
            matrix = np.where(shown, (matrix - self.center) / self.scale, np.float32(0))
            matrix = np.hstack([matrix, ~has[:, 1:]])
        return Summary(prefixes, matrix, base + self.offset, known)


def _known(events: Events, extra: str) -> np.ndarray:
    """[cascades] True where the source gives that extra."""
    if extra == "followers" and events.followers is not None:
        return ~np.isnan(events.followers.take(events.offsets[:-1], mode="clip"))  # The root's.
    given = {"links": events.linked, "followers": False, "clock": events.unix_clock}[extra]
    return np.full(len(events), given)
