"""Simulated reposts: a marked branching process over a population of users.

A post draws a Poisson number of reposts, more when its author has more followers and its content
more appeal. Delays follow a power law whose scale differs between cascades and is longer at night.
So the root's influence, the early timing and the time of day all bear on later growth.
"""

import dataclasses

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from cascade_jax.data.events import ANONYMOUS, NO_PARENT, Events, counting
from cascade_jax.data.ragged import offsets_of
from cascade_jax.data.tabular import arrow, times, units
from cascade_jax.errors import UserError

FOLLOWED = units.DAY
FIRST_START = 1_704_067_200  # 2024-01-01 00:00 UTC.
SPAN = 28 * units.DAY

_MEDIAN_FOLLOWERS = 200.0
_TYPICAL_DELAY = 6 * units.MINUTE
_DELAY_EXPONENT = 0.6
_MAX_GENERATIONS = 40
_CHUNK = 4096  # Cascades grown at once, which bounds the memory in use.


def simulate(
    *, cascades: int = 3000, users: int = 20000, reach: float = 12.0, seed: int = 0
) -> Events:
    """Simulates cascades that start over four weeks, each followed for 24 hours, in Unix seconds.

    Args:
        cascades: How many, small ones included.
        users: Size of the population.
        reach: Direct reposts of a typical post.
        seed: Decides everything.
    """
    if cascades < 1 or users < 1 or not reach > 0:
        raise UserError(
            f"The simulation's cascades ({cascades}), users ({users}) and reach ({reach}) "
            "must all be positive."
        )
    random = np.random.default_rng(seed)
    followers = np.rint(_MEDIAN_FOLLOWERS * random.lognormal(0, 1.5, users)).astype(np.float32)
    start = FIRST_START + np.sort(random.integers(0, int(SPAN), cascades)).astype(np.float64)
    # The best-known users start cascades again and again.
    authors = np.argsort(-followers, kind="stable")[: max(1, min(users, cascades) // 10)]
    root = authors[(len(authors) * random.random(cascades) ** 1.5).astype(np.int64)]
    fame = ((followers[root] + 1) / np.median(followers[root] + 1)) ** 0.9
    influence = ((followers / _MEDIAN_FOLLOWERS) ** 0.7) / np.exp((0.7 * 1.5) ** 2 / 2)

    parts, names = [], []
    for first in range(0, cascades, _CHUNK):
        chunk = slice(first, first + _CHUNK)
        rows = _grow(random, start[chunk], root[chunk], reach * fame[chunk], influence)
        rows = dataclasses.replace(rows, columns={"followers": followers[rows.user]})
        part, _ = counting.count_events(rows)
        parts.append(part)
        names.append(np.asarray(part.users)[part.user])
    name = np.concatenate(names)
    present, user = counting.drop_absent_users(pa.array(np.arange(users)), name)
    return Events(
        ids=arrow.numbered(np.arange(cascades), len(str(cascades))),
        start=start,
        followed=np.full(cascades, FOLLOWED),
        offsets=offsets_of(np.concatenate([part.sizes for part in parts])),
        age=np.concatenate([part.age for part in parts]),
        user=user,
        parent=np.concatenate([part.parent for part in parts]),
        users=arrow.numbered(present.to_numpy(), len(str(users))),
        followers=followers[name],
        unit_seconds=1.0,
        unix_clock=True,
    )


def _grow(
    random: np.random.Generator,
    start: np.ndarray,
    root: np.ndarray,
    audience: np.ndarray,
    influence: np.ndarray,
) -> counting.Rows:
    """Grows cascades a generation at a time.

    Args:
        random: Is advanced.
        start: [cascades] Unix seconds.
        root: [cascades] user.
        audience: [cascades] mean direct reposts at ordinary appeal.
        influence: [users] each one's mean reposts, relative to the population's.
    """
    count = len(start)
    appeal = random.normal(size=count)
    branching = 0.9 / (1 + np.exp(0.6 - 0.6 * appeal - 0.6 * random.normal(size=count)))
    night = np.cos(2 * np.pi * (start % units.DAY - 4 * units.HOUR) / units.DAY)
    delay_scale = _TYPICAL_DELAY * np.exp(0.9 * random.normal(size=count) + 0.5 * night)

    cascade, user, age = np.arange(count), root, np.zeros(count)
    generations = [(cascade, user, age, user)]
    expected = np.minimum(audience * np.exp(0.9 * appeal), len(influence))
    for _ in range(_MAX_GENERATIONS):
        source = np.repeat(np.arange(len(user)), random.poisson(expected))
        delay = delay_scale[cascade[source]] * random.pareto(_DELAY_EXPONENT, len(source))
        age = age[source] + np.ceil(delay)
        source, age = source[age < FOLLOWED], age[age < FOLLOWED]
        cascade, parent = cascade[source], user[source]
        # Low numbers are the keen users, who turn up in many cascades.
        user = (len(influence) * random.random(len(source)) ** 2).astype(np.int64)
        generations.append((cascade, user, age, parent))
        expected = branching[cascade] * influence[user]

    cascade, user, age, parent = map(np.concatenate, zip(*generations, strict=True))
    return counting.Rows(
        ids=pa.nulls(count),
        users=pa.array(np.arange(len(influence), dtype=np.int32)),
        cascade=cascade,
        user=user,
        time=age,
        is_root=np.arange(len(user)) < count,
        link_row=np.arange(count, len(user)),
        link_user=parent[count:],
    )


def to_table(events: Events) -> pd.DataFrame:
    """Lists events as `cascade,user,parent,time`, and `followers` if known; a row for each."""
    cascade, parent = events.row, events.user[events.parent_indices()]
    parent[events.parent == NO_PARENT] = ANONYMOUS
    columns = {
        "cascade": events.ids.take(cascade),
        "user": events.users.take(pa.array(events.user, mask=events.user == ANONYMOUS)),
        "parent": events.users.take(pa.array(parent, mask=parent == ANONYMOUS)),
        "time": np.nan_to_num(events.start)[cascade] + events.age,
    }
    if events.followers is not None:
        columns["followers"] = events.followers
    for name in {"time", "followers"} & set(columns):
        if (columns[name] % 1 == 0).all():
            columns[name] = columns[name].astype(np.int64)
    return pa.table(columns).to_pandas()


def export(events: Events, last: float = SPAN) -> pd.DataFrame:
    """Lists, with date-times, what is known at the end of the four weeks.

    Only cascades that started in the `last` seconds are kept.
    """
    age = FIRST_START + SPAN - events.start
    rows = np.flatnonzero(age <= last)
    table = to_table(events.take(rows, events.count_before(age[rows], rows)))
    table["time"] = times.to_timestamps(table["time"].to_numpy(np.float64)).to_pandas()
    return table
