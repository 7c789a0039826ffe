"""The counting rules: from rows as they were recorded to one event for each participant.

- A cascade starts at its earliest root row. Without one it has no events.
- Rows from before that start are left out.
- A user counts once in a cascade, at their earliest row. Every anonymous row is a new participant.
  Counting paths instead, so is a user's every later row; links to that user mean their earliest.
- A participant hangs from the nearest named ancestor that had acted by then, else from the root.
  An ancestor who acts later is like one who never does, so no prefix depends on its future.
- Among equal times parents come first. Row order never matters, and names settle only what times,
  parents and followers leave open.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import ANONYMOUS, NO_PARENT, Events
from cascade_jax.data.ragged import Named, argsort, by_time, offsets_of, select


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rows:
    """What a source recorded, in any order, with integers in place of names.

    Attributes:
        ids: [cascades] text.
        users: [users] text, in an order that does not depend on that of the rows.
        cascade: [rows] index into `ids`.
        user: [rows] index into `users`, or ANONYMOUS. An index past the end of `users` is an
            anonymous participant that links can name.
        time: [rows] float64.
        is_root: [rows] True where the row has no parent.
        link_row: [links] the row that each link belongs to, never decreasing.
        link_user: [links] an ancestor of that row, coded like `user`; a row's nearest comes last.
            ANONYMOUS is an ancestor who cannot be found.
        linked: False for a source that has no way to name a parent.
        columns: Further floats [rows] by name, such as `followers`. An event takes those of its
            earliest row, and of simultaneous rows the largest.
        attributes: Further arrays [cascades] by name.
    """

    ids: pa.Array
    users: pa.Array
    cascade: np.ndarray
    user: np.ndarray
    time: np.ndarray
    is_root: np.ndarray
    link_row: np.ndarray
    link_user: np.ndarray
    linked: bool = True
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    attributes: Named = dataclasses.field(default_factory=dict)


class Repairs(NamedTuple):
    """How many rows were left out (`early`, `repeated`) or given another parent (`moved`)."""

    early: int
    repeated: int
    moved: int


def elapsed(time: np.ndarray | float, start: np.ndarray) -> np.ndarray:
    """Subtracts times as the decimals they were written as, so that 0.3 - 0.1 is 0.2; [rows]."""
    difference = time - start
    inexact = np.flatnonzero((difference != np.rint(difference)) & (start != 0))
    magnitude = np.abs(start[inexact]) + np.abs(difference[inexact])
    scale = 10.0 ** np.clip(14 - np.floor(np.log10(magnitude)), 0, 22)  # 15 digits are exact.
    difference[inexact] = np.rint(difference[inexact] * scale) / scale
    return difference


def search(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """[wanted] the first index of each in sorted `keys`; some other valid index if it is absent."""
    order = argsort(wanted)  # Searching in order stays within the processor's cache.
    found = np.empty(len(wanted), np.int32)
    found[order] = np.searchsorted(keys[:-1], wanted[order])
    return found


def root_times(rows: Rows) -> np.ndarray:
    """[cascades] time of the earliest root row; NaN without one."""
    start = np.full(len(rows.ids), np.nan)
    np.fmin.at(start, rows.cascade[rows.is_root], rows.time[rows.is_root])
    return start


def count_events(rows: Rows, *, repeats: bool = False) -> tuple[Events, Repairs]:
    """Applies the counting rules. `followed` and the clock are left for the caller to fill in.

    With `repeats`, a user counts at each of their rows, and not only at the earliest.
    """
    start = root_times(rows)
    row_age = elapsed(rows.time, start[rows.cascade])
    num_early, num_kept = np.count_nonzero(row_age < 0), np.count_nonzero(row_age >= 0)

    if repeats:
        rows, user_of_name = _rename_repeats(rows, row_age)
    people = _find_participants(rows, row_age)
    del row_age
    root = _choose_roots(rows, people)
    order, rank = _order_by_time(people, root)
    parent, num_moved = _choose_parents(rows, people, root, rank)
    _order_ties(order, people, root, rank, parent)
    del rank

    offsets = offsets_of(np.bincount(people.cascade, minlength=len(rows.ids)))
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order)) - offsets[people.cascade]
    parent = position[parent]
    parent[root[root >= 0]] = NO_PARENT
    name = (people.key[order] % people.num_names).astype(np.int32)
    age, columns = people.age[order], select(people.columns, order)
    del position, people
    if repeats:
        name = user_of_name.take(name, mode="clip")
    users, user = drop_absent_users(rows.users, name)
    events = Events(
        ids=rows.ids,
        start=start,
        followed=np.full(len(start), np.nan),
        offsets=offsets,
        age=age,
        user=user,
        parent=parent[order],
        users=users,
        followers=columns.pop("followers", None),
        columns=columns,
        attributes=rows.attributes,
    )
    repeated = int(num_kept) - len(order)
    return events, Repairs(early=int(num_early), repeated=repeated, moved=num_moved)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Participants:
    """One entry for each user of each cascade, sorted by `key`."""

    num_names: int
    key: np.ndarray  # [participants] cascade * num_names + name.
    cascade: np.ndarray  # [participants]
    age: np.ndarray  # [participants] of their earliest row.
    columns: dict[str, np.ndarray]  # [participants] each.
    of_row: np.ndarray  # [rows] the participant if this is one of their earliest rows, else -1.


def _is_first(values: np.ndarray) -> np.ndarray:
    """[values] True where a run of equal values begins."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def _is_shared(values: np.ndarray) -> np.ndarray:
    """[values] True within a run of two or more equal values."""
    again = ~_is_first(values)
    return again | np.roll(again, -1)


def _by_followers(columns: Mapping[str, np.ndarray], which: np.ndarray) -> list[np.ndarray]:
    """The sort key, if there is one, that puts those [which] with more followers first."""
    return [-columns["followers"][which]] if "followers" in columns else []


def _num_named(rows: Rows) -> int:
    return max(len(rows.users), int(rows.user.max(initial=0)) + 1)


def _rename_repeats(rows: Rows, row_age: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Gives each row after a user's earliest in a cascade a new name.

    Returns:
        The rows, and the user behind each name [names + 1]. The last entry stands for nobody.
    """
    num_named = _num_named(rows)
    key = rows.cascade.astype(np.int64) * num_named + rows.user
    kept = np.flatnonzero((row_age >= 0) & (rows.user != ANONYMOUS))
    kept = kept[argsort(key[kept])]
    shared = kept[_is_shared(key[kept])]
    parent = np.full(len(key), ANONYMOUS, np.int32)
    nearest = _is_first(rows.link_row[::-1])[::-1]
    parent[rows.link_row[nearest]] = rows.link_user[nearest]
    keys = [x[shared] for x in (parent, ~rows.is_root, row_age, key)]
    shared = shared[np.lexsort([*_by_followers(rows.columns, shared), *keys])]
    later = shared[~_is_first(key[shared])]
    user = rows.user.copy()
    user[later] = num_named + np.arange(len(later))
    user_of_name = np.concatenate([np.arange(num_named), rows.user[later], [num_named]])
    return dataclasses.replace(rows, user=user), user_of_name


def _find_participants(rows: Rows, row_age: np.ndarray) -> _Participants:
    num_named = _num_named(rows)
    anonymous = np.flatnonzero(rows.user == ANONYMOUS)
    num_names = num_named + len(anonymous)
    key = rows.user.astype(np.int64)
    key[anonymous] = np.arange(num_named, num_names)
    key += rows.cascade.astype(np.int64) * num_names

    kept = np.flatnonzero(row_age >= 0)
    kept = kept[argsort(key[kept])]
    key, kept_age = key[kept], row_age[kept]
    first = _is_first(key)
    participant = np.cumsum(first, dtype=np.int32) - 1
    key, age = key[first], kept_age[first]
    np.minimum.at(age, participant[~first], kept_age[~first])
    earliest = kept_age == age[participant]
    kept, participant = kept[earliest], participant[earliest]

    of_row = np.full(len(row_age), -1, np.int32)
    of_row[kept] = participant
    runs = np.flatnonzero(_is_first(participant))
    return _Participants(
        num_names=num_names,
        key=key,
        cascade=(key // num_names).astype(np.int32),
        age=age,
        columns={name: np.fmax.reduceat(x[kept], runs) for name, x in rows.columns.items()},
        of_row=of_row,
    )


def _choose_roots(rows: Rows, people: _Participants) -> np.ndarray:
    """[cascades] the participant who started each, or -1."""
    candidates = people.of_row[rows.is_root]
    candidates = candidates[candidates >= 0]
    candidates = candidates[people.age[candidates] == 0]
    keys = [candidates, *_by_followers(people.columns, candidates), people.cascade[candidates]]
    candidates = candidates[np.lexsort(keys)]
    winners = candidates[_is_first(people.cascade[candidates])]
    root = np.full(len(rows.ids), -1, np.int32)
    root[people.cascade[winners]] = winners
    return root


def _order_by_time(people: _Participants, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts by cascade and age, leaving ties in any order.

    Returns:
        order: [participants] indices.
        rank: [participants] dense rank by (cascade, age). A root shares it with nobody.
    """
    age = people.age.copy()
    age[root[root >= 0]] = -1
    order = by_time(people.cascade, age)
    rank = np.empty(len(age), np.int32)
    rank[order] = np.cumsum(_is_first(age[order]) | _is_first(people.cascade), dtype=np.int32)
    return order, rank


def _recency(rank: np.ndarray, which: np.ndarray) -> np.ndarray:
    """[which] int64 that orders participants by time, then name; its low half is `which`."""
    return rank[which].astype(np.int64) << 32 | which


def _choose_parents(
    rows: Rows, people: _Participants, root: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, int]:
    """Returns each one's parent [participants], a root being its own, and how many were moved."""
    counts = people.of_row[rows.link_row] >= 0
    link_row, link_user = rows.link_row[counts], rows.link_user[counts]
    child = people.of_row[link_row]
    wanted = people.cascade[child].astype(np.int64) * people.num_names + link_user
    usable = (link_user >= 0) & (link_user < people.num_names)
    del link_user, counts  # Counting needs most memory here.
    found = search(people.key, wanted)
    usable &= (people.key[found] == wanted) & (rank[found] <= rank[child]) & (found != child)
    del wanted

    nearest = _is_first(link_row[::-1])[::-1]
    moved = np.zeros(len(rank), bool)
    moved[child[nearest]] = True
    moved[child[nearest & usable]] = False
    moved[root[root >= 0]] = False

    chosen = np.flatnonzero(usable)[::-1]
    chosen = chosen[_is_first(link_row[chosen])]
    # Simultaneous rows of one user may disagree; the latest of their parents wins.
    latest = _recency(rank, root[people.cascade])
    np.maximum.at(latest, child[chosen], _recency(rank, found[chosen]))
    return (latest & 0xFFFFFFFF).astype(np.int32), int(np.count_nonzero(moved))


def climb(parent: np.ndarray, climbs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follows each node's `parent` for as long as `climbs` holds, by pointer doubling.

    Returns:
        The number of steps, and the node reached; like the arguments, [nodes]. Where `climbs`
        still holds for that node, it lies on a cycle.
    """
    steps = climbs.astype(np.int64)
    top = np.where(climbs, parent, np.arange(len(parent), dtype=np.int32))
    active = np.flatnonzero(climbs)
    for _ in range(len(active).bit_length() + 1):
        active = active[climbs[top[active]]]
        steps[active] += steps[top[active]]
        top[active] = top[top[active]]
    return steps, top


def _order_ties(
    order: np.ndarray, people: _Participants, root: np.ndarray, rank: np.ndarray, parent: np.ndarray
) -> None:
    """Settles `order` among equal times and cuts cycles out of `parent`, both in place."""
    climbs = (rank[parent] == rank) & (parent != np.arange(len(parent)))
    depth, top = climb(parent, climbs)
    if len(cyclic := top[climbs[top]]):
        parent[cyclic] = root[people.cascade[cyclic]]
        climbs[cyclic] = False
        depth, _ = climb(parent, climbs)
    shared = _is_shared(rank[order])
    tied = order[shared]
    generation = rank[tied].astype(np.int64) << 32 | depth[tied]
    keys = [tied, _recency(rank, parent[tied]), *_by_followers(people.columns, tied), generation]
    order[shared] = tied[np.lexsort(keys)]


def drop_absent_users(users: pa.Array, name: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Returns the users among names [events], and those names as int32 indices or ANONYMOUS."""
    name = np.minimum(name, len(users))
    present = np.zeros(len(users) + 1, bool)
    present[name] = True
    index = np.cumsum(present, dtype=np.int32) - 1
    index[-1] = ANONYMOUS
    return users.take(np.flatnonzero(present[:-1])), index[name]
