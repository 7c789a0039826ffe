"""Cascades of events: the two containers here, and their readers in the modules beside them.

`Events` is all that was recorded. `observe` cuts it at an age into `Cascades`, which is what a
model may see, with its labels. A file becomes `Events` in three steps, which `reading` runs:

1. A reader (`event_table`, `exports`, `lines` or `citations`) parses one format into a `Recording`.
2. `counting` turns its rows into one event for each participant, in a tree.
3. `recording` places the cascades in time, and finds how long each was followed.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.ragged import Batch, Ragged, count_below

ANONYMOUS = -1
NO_PARENT = -1
UNREAD = -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Events(Ragged):
    """Cascades after the counting rules: a row for each, and an event for each participant.

    Within a cascade the root comes first, ages never decrease, and a parent precedes its children.
    Every prefix is therefore a tree. A cascade whose root is unknown has no events.

    With `total`, the events are readings of a counter, and a cascade's size is what was last read.

    Attributes:
        ids: [cascades] text, in order of first appearance.
        start: [cascades] float64 time of the root. NaN without a root, and for all cascades when
            times count from each one's own start.
        followed: [cascades] float64 age up to which the record is whole; NaN when unknown.
        age: [events] float64 time since the root.
        user: [events] int32 index into `users`, or ANONYMOUS.
        parent: [events] int32 position within the cascade, or NO_PARENT for the root.
        users: [users] text.
        followers: [events] float32 (NaN where blank), or None when the source has none.
        total: [events] int64 each reading, or UNREAD for a root without one; None for participants.
        final_size: [cascades] int64 size at the horizon, from files that hold only the observed
            part and a label; otherwise None.
        unit_seconds: Length of one unit of time, or None when unknown.
        unix_clock: Whether `start * unit_seconds` is Unix time, so that time of day is known.
        dated: Whether the source wrote its moments as dates, as outputs then do.
        zone: How it wrote their time zone; see `times.Times`.
        tick: The step of its clock, such as a day, where that shows; else 0.
        linked: Whether the source says who took it from whom. If not, all hang from the root.
        event: What a platform's reader counted, such as `retweet`; else empty.
        context: What else was known of each cascade at any moment: a `context.Context`, or None.
    """

    PER_ROW = ("ids", "start", "followed", "final_size", "context")
    PER_ENTRY = ("age", "user", "parent", "followers", "total")

    ids: pa.Array
    start: np.ndarray
    followed: np.ndarray
    age: np.ndarray
    user: np.ndarray
    parent: np.ndarray
    users: pa.Array
    followers: np.ndarray | None = None
    total: np.ndarray | None = None
    final_size: np.ndarray | None = None
    unit_seconds: float | None = None
    unix_clock: bool = False
    dated: bool = False
    zone: str = "utc"
    tick: float = 0.0
    linked: bool = True
    event: str = ""
    context: Any = None

    @property
    def num_users(self) -> int:
        return len(self.users)

    def map[Result](self, work: Callable[[Events], Result], label: str = "") -> Iterator[Result]:
        """`work` on each partition. These events are one; see `partitioned` for more.

        Work with a `label` is heavy: it shows its progress, and may be sent to a cluster.
        """
        yield work(self)

    def map_rows[Result](
        self, work: Callable[..., Result], rows: np.ndarray, *columns: Any, label: str = ""
    ) -> Iterator[tuple[Any, Result]]:
        """`work(partition, rows, *columns)` on each one's share of cascades and columns [rows].

        Yields the positions of that share among the `rows`, and the result.
        """
        yield slice(None), work(self, rows, *columns)

    def each(
        self, work: Callable[..., np.ndarray], rows: np.ndarray, *columns: Any, label: str = ""
    ) -> np.ndarray:
        """[rows] the results of `map_rows`, for work that gives a value for each cascade."""
        found = None
        for some, values in self.map_rows(work, rows, *columns, label=label):
            found = np.empty(len(rows), values.dtype) if found is None else found
            found[some] = values
        return found

    def scaled(self, convert: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With all times converted to another unit."""
        times = {name: convert(getattr(self, name)) for name in ("start", "followed", "age")}
        return dataclasses.replace(self, **times)

    def shortened(self, sizes: np.ndarray) -> Self:
        """With only the first so many [cascades] events of each."""
        return self.take(np.arange(len(self)), sizes)

    def first_moment(self, least_ages: np.ndarray) -> np.ndarray:
        """[ages] when an event of at least each age first came, or inf. No start counts as 0."""

        def first(events: Events) -> list[float]:
            rows, start, found = np.arange(len(events)), np.nan_to_num(events.start), []
            for least in least_ages:
                has = rows[(count := events.count_before(least)) < events.sizes]
                found.append(
                    (start[has] + events.age[events.offsets[has] + count[has]]).min(initial=np.inf)
                )
            return found

        return np.min(list(self.map(first)), axis=0)

    def parent_indices(self) -> np.ndarray:
        """[events] each one's parent as an index into all events; a root is its own."""
        return np.repeat(self.offsets[:-1], self.sizes) + np.maximum(self.parent, 0)

    def gaps(self) -> np.ndarray:
        """[events that are no root] the time since the cascade's previous event."""
        return np.diff(self.age)[self.parent[1:] >= 0]

    def count_before(self, age: float | np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Counts the events younger than `age` (a scalar or [rows]) in cascades [rows], or all.

        A reading tells what came before it, so one of that very age counts too.
        """
        age = age if self.total is None else np.nextafter(age, np.inf)
        rows = np.arange(len(self)) if rows is None else rows
        first = self.offsets[rows]
        return count_below(self.age, first, self.offsets[rows + 1] - first, age)

    def size_before(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows] the size as it was known at an age: participants, or the last total or else 0."""
        count = self.count_before(age, rows)
        if self.total is None:
            return count
        return np.append(self.total, 0)[
            np.where(count > 0, self.offsets[rows] + count - 1, -1)
        ].clip(0)

    def size_at(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows] the size in hindsight. Between two readings a total is taken to rise evenly."""
        count = self.count_before(age, rows)
        if self.total is None or len(self.age) == 0:
            return count
        last, is_final = self.offsets[rows] + count - 1, count == self.sizes[rows]
        low, high = (self.total.take(last + x, mode="clip").clip(0) for x in (0, ~is_final))
        since, until = (self.age.take(last + x, mode="clip") for x in (0, ~is_final))
        part = np.where(
            is_final, 0, (np.clip(age, since, until) - since) / np.maximum(until - since, 1e-300)
        )
        return (low + np.rint(part * (high - low)).astype(np.int64)) * (count > 0)

    def known_to(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows] how far the size was known at an age: to the last reading, and NaN before any."""
        if self.total is None:
            return np.full(len(rows), age, np.float64)
        count = self.count_before(age, rows)
        last = np.where(count > 0, self.offsets[rows] + count - 1, -1)
        return np.where(
            np.append(self.total, UNREAD)[last] < 0, np.nan, np.append(self.age, 0)[last]
        )

    def known_from(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows] when the size at an age became known: at the next reading, and inf without one."""
        if self.total is None:
            return np.full(len(rows), age, np.float64)
        first = self.offsets[rows]
        unread = np.append(self.total, 0)[first] == UNREAD
        count = np.maximum(self.count_before(np.nextafter(age, -np.inf), rows), unread)
        return np.where(count < self.sizes[rows], np.append(self.age, 0)[first + count], np.inf)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cascades(Batch):
    """What a model may see of each cascade, and the label it is scored on.

    Attributes:
        events: The events younger than the window, and no others.
        window: [cascades] float64 age at the moment of the forecast, or of the last reading.
        horizon: [cascades] float64 age that the forecast is for; inf for no limit.
        growth: [cascades] int64 recorded participants with window <= age < horizon.
    """

    PER_ROW = ("events", "window", "horizon", "growth")

    events: Events
    window: np.ndarray
    horizon: np.ndarray
    growth: np.ndarray

    def __len__(self) -> int:
        return len(self.events)

    @property
    def ids(self) -> pa.Array:
        return self.events.ids

    @property
    def known(self) -> tuple[int, ...]:
        """Nothing is ever known of a cascade's future; see `Windows.known`."""
        return ()

    @property
    def observed(self) -> np.ndarray:
        """[cascades] size at the window: participants, root included, or the last total."""
        events = self.events
        return (
            events.sizes
            if events.total is None
            else events.size_before(np.inf, np.arange(len(self)))
        )

    @property
    def log2_growth(self) -> np.ndarray:
        """[cascades] log2(growth + 1), the scale that models learn and MSLE compares."""
        return np.log2(self.growth + 1.0)


def growth_between(
    events: Events, window: float | np.ndarray, horizon: float | np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The size at the window and the growth from there to the horizon, each [rows]."""
    observed, final = events.size_before(window, rows), events.size_at(horizon, rows)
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
    count = observed if events.total is None else events.count_before(window, rows)
    return Cascades(
        events=dataclasses.replace(events.take(rows, count), final_size=None),
        window=np.nan_to_num(events.known_to(window, rows), posinf=np.inf),
        horizon=np.full(len(rows), horizon, np.float64),
        growth=growth,
    )
