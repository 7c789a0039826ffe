"""Which users have an embedding row of their own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax import _threads
from cascade_jax.data import names
from cascade_jax.data.events import ANONYMOUS, Events
from cascade_jax.data.names import Hashed, Names
from cascade_jax.data.tabular import arrow
from cascade_jax.training.batching import round_up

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


def table_rows(vocabulary: pa.Array) -> int:
    """Rows to allocate: rounded up, so that runs with like vocabularies share compiled programs."""
    return round_up(len(vocabulary) + 1)


def embedding_rows(events: Events, vocabulary: Names) -> np.ndarray:
    """[events] int32 row of each participant; anonymous and unseen ones get UNKNOWN."""
    present = np.zeros(len(events.users) + 1, bool)  # The last entry serves ANONYMOUS.
    present[events.user] = True
    sample = np.flatnonzero(present[:-1])
    rows = np.full(len(present), UNKNOWN, np.int32)
    if isinstance(vocabulary, Hashed):
        rows[sample] = names.find(events.users.take(sample), vocabulary) + 1
        return rows[events.user]

    def match(users: np.ndarray, entries: np.ndarray) -> None:
        # Hash the users at hand and scan the vocabulary, which may be far larger.
        position = arrow.find(vocabulary.take(entries), events.users.take(users))
        rows[users[position[position >= 0]]] = entries[position >= 0] + 1

    # Equal names end in the same byte. Split by it, the hash tables stay in the cache.
    parts = 1 + min(len(sample) // 50_000, 15)
    ours, theirs = _last_bytes(events.users)[sample] % parts, _last_bytes(vocabulary) % parts
    _threads.each(lambda k: match(sample[ours == k], np.flatnonzero(theirs == k)), range(parts))
    return rows[events.user]


def _last_bytes(text: pa.Array) -> np.ndarray:
    """[text] the last byte of each name, none of which is empty."""
    last = pc.binary_slice(text.cast(pa.large_binary()), -1)
    return np.frombuffer(arrow.joined(last), np.uint8)


def drop_users(rows: np.ndarray, *, rate: float, seed: int, epoch: int) -> np.ndarray:
    """Sends a random fraction of participants [events] to UNKNOWN, which is how that row learns."""
    dropped = np.random.default_rng([seed, epoch, 1]).random(len(rows), np.float32) < rate
    return np.where(dropped, np.int32(UNKNOWN), rows)
