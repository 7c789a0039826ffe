"""Which users have an embedding row of their own.

Those who are frequent enough in the training cascades do. Everyone else reads one shared row.
"""

import numpy as np
import pyarrow as pa

from cascade_jax.data import names
from cascade_jax.data.events import ANONYMOUS, Events
from cascade_jax.data.names import Names

UNKNOWN = 0  # The shared row. The vocabulary's user i has row i + 1.


def build_vocabulary(events: Events, *, min_count: int) -> pa.Array:
    """[users] names of those in at least `min_count` cascades, in order of first appearance."""
    named = events.user[events.user != ANONYMOUS]
    first = np.zeros(len(events.users), np.int64)
    first[named[::-1]] = np.arange(len(named))[::-1]
    if min_count > 1:  # Where paths are counted, a user can be in one cascade several times.
        cascade = events.row[events.user != ANONYMOUS]
        named = np.unique(cascade * len(first) + named) % len(first)
    kept = np.flatnonzero(np.bincount(named, minlength=len(events.users)) >= min_count)
    return events.users.take(kept[np.argsort(first[kept])])


def embedding_rows(events: Events, vocabulary: Names) -> np.ndarray:
    """[events] int32 row of each participant; anonymous and unseen ones get UNKNOWN."""
    present = np.zeros(len(events.users) + 1, bool)  # The last entry serves ANONYMOUS.
    present[events.user] = True
    found = np.flatnonzero(present[:-1])
    rows = np.full(len(present), UNKNOWN, np.int32)
    rows[found] = names.find(events.users.take(found), vocabulary) + 1
    return rows[events.user]


def drop_users(rows: np.ndarray, *, rate: float, seed: int, epoch: int) -> np.ndarray:
    """Sends a random fraction of participants [events] to UNKNOWN, which is how that row learns."""
    dropped = np.random.default_rng([seed, epoch, 1]).random(len(rows), np.float32) < rate
    return np.where(dropped, np.int32(UNKNOWN), rows)
