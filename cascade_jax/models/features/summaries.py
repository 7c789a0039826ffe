"""The row of figures that the forecaster's network and trees both read."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Events
from cascade_jax.data.tabular import units
from cascade_jax.models.features.prefixes import Prefixes, Views, as_matrix
from cascade_jax.models.features.questions import YOUNGEST

_LONGEST = 1e4  # Stands in for an unlimited horizon, as a multiple of the window.
_HIDDEN_SHARE = 0.08


class Summary(NamedTuple):
    """Some cascades, each at one age and with one horizon.

    Attributes:
        views: Those cascades.
        matrix: [examples, columns], standardised; zero for what is not known.
        guess: [examples] a first guess of log2(growth + 1).
        known: For each of the model's extras, [examples] True where the cascade has it.
    """

    views: Views
    matrix: np.ndarray
    guess: np.ndarray
    known: dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summaries:
    """Which figures the training data offered, and how they are scaled.

    Attributes:
        window: The data set's, which ages are measured against.
        tick: The step of the data's clock, such as a day; 0 if ages are not whole numbers.
        extras: Those of "links", "followers" and "clock" that are read beside the timing.
        center: [columns] subtracted from the figures.
        scale: [columns] divides them.
        offset: Mean of what is left to learn after the first guess.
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

    def prefixes(self, events: Events) -> Prefixes:
        """Prepares events, with follower counts if and only if the model reads them."""
        followers = None
        if "followers" in self.extras:
            blank = np.full(len(events.age), np.nan, np.float32)
            followers = blank if events.followers is None else events.followers
        return Prefixes(dataclasses.replace(events, followers=followers))

    def scaled_to(self, sample: Summary, log2_growth: np.ndarray) -> Self:
        """Sets the scaling from training examples, as summarised without any."""
        return dataclasses.replace(
            self,
            center=sample.matrix.mean(axis=0),
            scale=np.maximum(sample.matrix.std(axis=0), np.float32(0.05)),
            offset=float(np.mean(log2_growth - sample.guess)),
        )

    def of(
        self,
        prefixes: Prefixes,
        rows: np.ndarray,
        window: np.ndarray,
        horizon: np.ndarray,
        hide: np.random.Generator | None = None,
    ) -> Summary:
        """Summarises cascades `rows` at `window`, for `horizon`; each is [examples].

        The guess is in proportion to the events in the latest half of the window. Learning what it
        misses lets trees, too, follow cascades larger than any they have seen.

        Args:
            hide: Hides each extra from a few examples, to learn to serve input that lacks it.
        """
        window = np.maximum(window, self.window * YOUNGEST)
        if self.tick:  # With daily dates, ages 2.1 and 2.9 both mean three whole days seen.
            window = np.ceil(window / self.tick) * self.tick
        views = Views(prefixes, rows, window)
        ahead = np.log(np.clip(horizon / window, 1.0, _LONGEST))
        guess = np.log2(1 + (views.end - views.since(0.5) + 0.3) * np.log2(1 + ahead))
        age = np.log(window / self.window)
        question = {"age": age, "horizon": age + ahead, "ahead": np.log(ahead + 0.01)}
        blocks = [as_matrix(views.timing() | question | {"guess": guess})]
        masks = [np.ones(blocks[0].shape, bool)]
        known = {}
        for name in self.extras:
            known[name] = _known(prefixes.events, name)[rows]
            if hide:
                known[name] &= hide.random(len(rows)) > _HIDDEN_SHARE
            read = {"links": views.shape, "followers": views.audience, "clock": views.clock}[name]
            blocks.append(as_matrix(read()))
            masks.append(np.broadcast_to(known[name][:, None], blocks[-1].shape))
        matrix = np.hstack(blocks)
        if self.center is not None and self.scale is not None:
            matrix = np.where(np.hstack(masks), (matrix - self.center) / self.scale, np.float32(0))
            matrix = np.column_stack([matrix, *(~has for has in known.values())])
        return Summary(views, matrix, guess + self.offset, known)


def _known(events: Events, extra: str) -> np.ndarray:
    """[cascades] True where the source gives that extra."""
    if extra == "followers" and events.followers is not None:
        return ~np.isnan(events.followers.take(events.offsets[:-1], mode="clip"))  # The root's.
    given = {"links": events.linked, "followers": False, "clock": events.unix_clock}[extra]
    return np.full(len(events), given)
