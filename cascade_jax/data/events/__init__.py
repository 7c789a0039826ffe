"""The two columnar containers: all that was recorded, and what was seen by some age."""

import dataclasses
from typing import Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import arrow

ANONYMOUS = -1
NO_PARENT = -1


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Turns run lengths [runs] into int64 boundaries [runs + 1]."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenates `arange(start, start + size)` for each run; [runs] to [sum(sizes)]."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Events:
    """Cascades after the counting rules: one event for each participant, as flat columns.

    Within a cascade the root comes first, ages never decrease, and a parent precedes its children.
    Every prefix is therefore a tree. A cascade whose root is unknown has no events.

    Attributes:
        ids: [cascades] text, in order of first appearance.
        start: [cascades] float64 time of the root. NaN without a root, and for all cascades when
            times count from each one's own start.
        followed: [cascades] float64 age up to which the record is whole; NaN when unknown.
        offsets: [cascades + 1] int64; cascade i owns events `offsets[i]:offsets[i + 1]`.
        age: [events] float64 time since the root.
        user: [events] int32 index into `users`, or ANONYMOUS.
        parent: [events] int32 position within the cascade, or NO_PARENT for the root.
        users: [users] text.
        followers: [events] float32 (NaN where blank), or None when the source has none.
        final_size: [cascades] int64 size at the horizon, from files that hold only the observed
            part and a label; otherwise None.
        unit_seconds: Length of one unit of time, or None when unknown.
        unix_clock: Whether `start * unit_seconds` is Unix time, so that time of day is known.
        dated: Whether the source wrote its moments as dates, as outputs then do.
        zone: How it wrote their time zone; see `times.Times`.
        tick: The step of its clock, such as a day, where that shows; else 0.
        linked: Whether the source says who took it from whom. If not, all hang from the root.
    """

    ids: pa.Array
    start: np.ndarray
    followed: np.ndarray
    offsets: np.ndarray
    age: np.ndarray
    user: np.ndarray
    parent: np.ndarray
    users: pa.Array
    followers: np.ndarray | None = None
    final_size: np.ndarray | None = None
    unit_seconds: float | None = None
    unix_clock: bool = False
    dated: bool = False
    zone: str = "utc"
    tick: float = 0.0
    linked: bool = True

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        """[cascades] number of events, root included."""
        return np.diff(self.offsets)

    def parent_indices(self) -> np.ndarray:
        """[events] each one's parent as an index into all events; a root is its own."""
        return np.repeat(self.offsets[:-1], self.sizes) + np.maximum(self.parent, 0)

    def count_before(self, age: float | np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Counts the events younger than `age` (a scalar or [rows]) in cascades [rows], or all."""
        rows = np.arange(len(self)) if rows is None else rows
        first = self.offsets[rows]
        low, high = first, self.offsets[rows + 1]
        while (searching := low < high).any():  # A bisection of all cascades at once.
            middle = (low + high) // 2
            earlier = self.age.take(middle, mode="clip") < age
            low = np.where(searching & earlier, middle + 1, low)
            high = np.where(searching & ~earlier, middle, high)
        return low - first

    def take(self, rows: np.ndarray, sizes: np.ndarray | None = None) -> Self:
        """Selects cascades [rows], keeping the first `sizes` [rows] events of each, or all."""
        sizes = self.sizes[rows] if sizes is None else sizes
        kept = ranges(self.offsets[rows], sizes)
        return dataclasses.replace(
            self,
            ids=arrow.take(self.ids, rows),
            start=self.start[rows],
            followed=self.followed[rows],
            offsets=offsets_of(sizes),
            age=self.age[kept],
            user=self.user[kept],
            parent=self.parent[kept],
            followers=None if self.followers is None else self.followers[kept],
            final_size=None if self.final_size is None else self.final_size[rows],
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cascades:
    """What a model may see of each cascade, and the label it is scored on.

    Attributes:
        events: The events younger than the window, and no others.
        window: [cascades] float64 age at the moment of the forecast.
        horizon: [cascades] float64 age that the forecast is for; inf for no limit.
        growth: [cascades] int64 recorded participants with window <= age < horizon.
    """

    events: Events
    window: np.ndarray
    horizon: np.ndarray
    growth: np.ndarray

    def __len__(self) -> int:
        return len(self.events)

    def take(self, rows: np.ndarray) -> Cascades:
        """Selects cascades [rows]."""
        columns = {x: getattr(self, x)[rows] for x in ("window", "horizon", "growth")}
        return Cascades(events=self.events.take(rows), **columns)

    @property
    def ids(self) -> pa.Array:
        return self.events.ids

    @property
    def known(self) -> tuple[int, ...]:
        """Nothing is ever known of a cascade's future; see `Windows.known`."""
        return ()

    @property
    def observed(self) -> np.ndarray:
        """[cascades] size at the window, root included."""
        return self.events.sizes

    @property
    def log2_growth(self) -> np.ndarray:
        """[cascades] log2(growth + 1), the scale that models learn and MSLE compares."""
        return np.log2(self.growth + 1.0)


def growth_between(
    events: Events, window: float | np.ndarray, horizon: float | np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The size at the window and the growth from there to the horizon, each [rows]."""
    observed = events.count_before(window, rows)
    final = events.count_before(horizon, rows)
    if events.final_size is not None:
        final = np.where(horizon > events.followed[rows], events.final_size[rows], final)
    return observed, np.maximum(final - observed, 0)


def observe(
    events: Events,
    window: float | np.ndarray,
    horizon: float | np.ndarray,
    rows: np.ndarray | None = None,
) -> Cascades:
    """Cuts cascades [rows] (all by default; repeats allowed) at a window, scalar or [rows]."""
    rows = np.arange(len(events)) if rows is None else rows
    observed, growth = growth_between(events, window, horizon, rows)
    return Cascades(
        events=dataclasses.replace(events.take(rows, observed), final_size=None),
        window=np.full(len(rows), window, np.float64),
        horizon=np.full(len(rows), horizon, np.float64),
        growth=growth,
    )
