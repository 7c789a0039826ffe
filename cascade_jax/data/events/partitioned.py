"""Events that stay in the scratch folder, a file for each partition of the cascades."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import ANONYMOUS, Events, counting, moments
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.data.scale import scratch
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular import arrow, sources
from cascade_jax.errors import UserError

_ATTRIBUTE = "attribute "
_SKETCH = 2**14  # The least hashes of users, whose spacing tells how many there are, to 1%.


class Stored(NamedTuple):
    """A partition in its `file`. Its `outline` has only what holds for all or for each cascade."""

    file: str
    outline: Events
    sketch: np.ndarray

    @classmethod
    def of(cls, events: Events, folder: str) -> Self:
        names = ("ids", "offsets", "users", *Events.PER_ENTRY)
        arrays = {x: values for x in names if (values := getattr(events, x)) is not None}
        arrays |= {_ATTRIBUTE + name: x for name, x in events.attributes.items()}
        hashes = arrow.hashes(events.users)
        sketch = np.partition(hashes, _SKETCH)[:_SKETCH].copy() if len(hashes) > _SKETCH else hashes
        return cls(scratch.save(arrays, folder), _outline(events), sketch)


def _outline(events: Events, **fields: Any) -> Events:
    """Without single events. `total` still says whether they are readings."""
    own = {x.name: getattr(events, x.name) for x in dataclasses.fields(Events)}
    own |= dict.fromkeys(("ids", "users", "context", *Events.PER_ENTRY))
    total = None if events.total is None else np.zeros(0, np.int64)
    own |= {"total": total, "attributes": {}}
    return Events(**own | fields)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Partitioned(Events):
    """Answers as `Events` do, with only what is per cascade in memory, and not even attributes.

    `age`, `user`, `parent` and `users` are None: `map` and `map_rows` give each partition to code
    that needs those. Whatever is changed here, such as `followed`, holds for the partitions too.

    Attributes:
        files: By partition.
        members: By partition, its cascades' rows, ascending.
        partition: [cascades] the one that each is in, and its `place` there.
        stored_unit: That of the ages in the files.
        estimated_users: How many are named, exactly if they are few.
        context: None, or by partition what gives its events their context.
    """

    engine: Engine
    files: Sequence[str]
    members: Sequence[np.ndarray]
    partition: np.ndarray
    place: np.ndarray
    stored_unit: float | None
    estimated_users: int

    @classmethod
    def of(cls, stored: Sequence[Stored], first: np.ndarray, engine: Engine) -> Self:
        """Puts the cascades of all partitions in the order of their `first` [cascades] rows."""
        order, outlines = np.argsort(first), [x.outline for x in stored]
        row, counts = np.empty(len(order), np.int32), np.array(list(map(len, outlines)))
        row[order] = np.arange(len(order))
        ids = arrow.chained((scratch.load(x.file)["ids"] for x in stored), pa.large_string())
        start, sizes = (
            np.concatenate([getattr(x, name) for x in outlines])[order]
            for name in ("start", "sizes")
        )
        least = np.unique(np.concatenate([x.sketch for x in stored]))[:_SKETCH]
        users = len(least) if len(least) < _SKETCH else (_SKETCH - 1) * 2.0**64 / float(least[-1])
        if len({x.dated for x in outlines}) > 1:
            raise UserError(
                "Some times are numbers and others date-times. Use one kind throughout."
            )
        zone = min((x.zone for x in outlines), key=["local", "utc", "none"].index)
        own = {"zone": zone, "start": start, "followed": np.full(len(start), np.nan)}
        own |= {"ids": ids.combine_chunks().take(order), "offsets": offsets_of(sizes)}
        return cls(
            **vars(outlines[0]) | own,
            engine=engine,
            files=[x.file for x in stored],
            members=np.split(row, np.cumsum(counts)[:-1]),
            partition=np.repeat(np.arange(len(counts), dtype=np.uint16), counts)[order],
            place=ranges(0 * counts, counts).astype(np.int32)[order],
            stored_unit=outlines[0].unit_seconds,
            estimated_users=round(users),
        )

    @property
    def num_users(self) -> int:
        return self.estimated_users

    def scaled(self, convert: Callable[[np.ndarray], np.ndarray]) -> Self:
        """The ages follow `unit_seconds` when they are loaded."""
        return dataclasses.replace(self, start=convert(self.start), followed=convert(self.followed))

    def shortened(self, sizes: np.ndarray) -> Self:
        return dataclasses.replace(self, offsets=offsets_of(sizes))

    def map[Result](self, work: Callable[[Events], Result], label: str = "") -> Iterator[Result]:
        tasks = [(self._loader(x),) for x in range(len(self.files))]
        return self.engine.map(label, functools.partial(_run, work), tasks)

    def map_rows[Result](
        self, work: Callable[..., Result], rows: np.ndarray, *columns: Any, label: str = ""
    ) -> Iterator[tuple[Any, Result]]:
        order = np.argsort(own := self.partition[rows], kind="stable").astype(np.int32)
        edges = offsets_of(np.bincount(own, minlength=len(self.files)))
        # With nothing to ask about, one partition still gives a result of the right form.
        shares = {int(x): order[edges[x] : edges[x + 1]] for x in np.flatnonzero(np.diff(edges))}
        shares = shares or {0: order}

        def task(index: int, some: np.ndarray) -> tuple:
            own = (x if np.ndim(x) == 0 else x[some] for x in columns)
            return self._loader(index), self.place[rows[some]].astype(np.int64), *own

        tasks = [task(*x) for x in shares.items()]
        found = self.engine.map(label, functools.partial(_run, work), tasks)
        return ((some, x) for x, some in zip(found, shares.values(), strict=True))

    def _loader(self, index: int) -> Callable[[], Events]:
        rows, context = self.members[index], self.context and self.context[index]
        offsets = offsets_of(self.offsets[rows + 1] - self.offsets[rows])
        outline = _outline(
            self, start=self.start[rows], followed=self.followed[rows], offsets=offsets
        )
        return functools.partial(_load, self.files[index], outline, self.stored_unit, context)

    def count_before(self, age: float | np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return self._each(Events.count_before, age, np.arange(len(self)) if rows is None else rows)

    def size_before(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each(Events.size_before, age, rows)

    def size_at(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each(Events.size_at, age, rows)

    def known_to(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        plain = self.total is None
        return super().known_to(age, rows) if plain else self._each(Events.known_to, age, rows)

    def known_from(self, age: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
        plain = self.total is None
        return super().known_from(age, rows) if plain else self._each(Events.known_from, age, rows)

    def _each(self, method: Callable[..., np.ndarray], age: Any, rows: np.ndarray) -> np.ndarray:
        return self.each(lambda events, rows, age: method(events, age, rows), rows, age)

    def take(  # type: ignore[override]
        self, rows: np.ndarray, sizes: np.ndarray | None = None
    ) -> Events:
        """Brings some cascades into memory, without their context."""
        sizes, is_all = self.sizes[rows] if sizes is None else sizes, len(rows) == len(self)
        sources.check_num_rows(int(sizes.sum()), "The input")

        def piece(events: Events, rows: np.ndarray, sizes: np.ndarray) -> Events:
            own = events.take(rows, sizes)
            if is_all:
                return own
            name = np.where(own.user < 0, len(own.users), own.user)
            users, user = counting.drop_absent_users(own.users, name)
            return dataclasses.replace(own, users=users, user=user)

        places, pieces = zip(*self.map_rows(piece, rows, sizes), strict=True)
        return _joined(pieces).take(np.argsort(np.concatenate(places)))


def _run(work: Callable[..., Any], task: tuple) -> Any:
    return work(task[0](), *task[1:])


def _load(file: str, outline: Events, unit: float | None, context: Any) -> Events:
    arrays = scratch.load(file)
    names = [x for x in arrays if x.startswith(_ATTRIBUTE)]
    attributes = {x.removeprefix(_ATTRIBUTE): arrays.pop(x) for x in names}
    arrays["age"] = moments.convert(arrays["age"], unit, outline.unit_seconds)
    events = dataclasses.replace(outline, attributes=attributes, **arrays)
    if events.offsets[-1] != outline.offsets[-1]:
        events = events.shortened(outline.sizes)
    return context(events) if context else events


def _joined(pieces: Sequence[Events]) -> Events:
    """End to end, with their users numbered together."""
    users, codes = arrow.encode(*(x.users for x in pieces), sort=True)
    user = [np.append(x, np.int32(ANONYMOUS))[y.user] for x, y in zip(codes, pieces, strict=True)]

    def joined(arrays: list[Any]) -> Any:
        if all(x is None for x in arrays):
            return None
        if isinstance(arrays[0], pa.Array):
            return pa.concat_arrays(arrays)
        blank = (np.full(len(x.age), np.nan, np.float32) for x in pieces)  # Followers.
        return np.concatenate([y if x is None else x for x, y in zip(arrays, blank, strict=True)])

    names = ("ids", "start", "followed", "age", "parent", "followers", "total")
    return dataclasses.replace(
        pieces[0],
        **{name: joined([getattr(x, name) for x in pieces]) for name in names},
        attributes={k: joined([x.attributes[k] for x in pieces]) for k in pieces[0].attributes},
        offsets=offsets_of(np.concatenate([x.sizes for x in pieces])),
        user=np.concatenate(user),
        users=users,
        context=None,
    )
