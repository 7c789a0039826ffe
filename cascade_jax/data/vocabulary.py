"""Which users have an embedding row of their own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import arrow
from cascade_jax.data.batching import round_up
from cascade_jax.data.events import ANONYMOUS, Events

UNKNOWN = 0  # The shared row. The vocabulary's user i has row i + 1.


def build_vocabulary(events: Events, *, min_count: int) -> pa.Array:
    """[users] names of those in at least `min_count` cascades, in order of first appearance."""
    named = events.user[events.user != ANONYMOUS]
    first = np.zeros(len(events.users), np.int64)
    first[named[::-1]] = np.arange(len(named))[::-1]
    kept = np.flatnonzero(np.bincount(named, minlength=len(events.users)) >= min_count)
    return arrow.take(events.users, kept[np.argsort(first[kept])])


def table_rows(vocabulary: pa.Array) -> int:
    """Rows to allocate: rounded up, so that runs with like vocabularies share compiled programs."""
    return round_up(len(vocabulary) + 1)


def embedding_rows(events: Events, vocabulary: pa.Array) -> np.ndarray:
    """[events] int32 row of each participant; anonymous and unseen ones get UNKNOWN."""
    present = np.zeros(len(events.users) + 1, bool)  # The last entry serves ANONYMOUS.
    present[events.user] = True
    asked = np.flatnonzero(present[:-1])
    # Hash the users at hand and scan the vocabulary, which may be far larger.
    names = arrow.take(events.users, asked)
    found = arrow.to_numpy(pc.index_in(vocabulary.cast(names.type), value_set=names), -1)
    known = np.flatnonzero(found >= 0)
    rows = np.full(len(present), UNKNOWN, np.int32)
    rows[asked[found[known]]] = known + 1
    return rows[events.user]


def drop_users(rows: np.ndarray, *, rate: float, seed: int, epoch: int) -> np.ndarray:
    """Sends a random share of participants [events] to UNKNOWN, which is how that row learns."""
    dropped = np.random.default_rng([seed, epoch, 1]).random(len(rows), np.float32) < rate
    return np.where(dropped, np.int32(UNKNOWN), rows)
