"""Which users have an embedding row of their own.

Those who are frequent enough in the training cascades do. Everyone else reads one shared row.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax import _threads
from cascade_jax.data import names
from cascade_jax.data.events import ANONYMOUS, Events
from cascade_jax.data.names import Names

UNKNOWN = 0  # The shared row. The vocabulary's user i has row i + 1.
_MANY_NAMES = 2**18  # Fewer are not worth dividing among the cores.
_PARTS = 31  # A prime, so that both bytes count.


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
    rows[found] = _find(events.users.take(found), vocabulary) + 1
    return rows[events.user]


def _find(texts: pa.Array, vocabulary: Names) -> np.ndarray:
    """`names.find`, with a large vocabulary searched in parts, on every core."""
    if isinstance(vocabulary, names.Hashed) or len(vocabulary) < _MANY_NAMES:
        return names.find(texts, vocabulary)
    found = np.empty(len(texts), np.int64)

    def search(part: tuple[np.ndarray, np.ndarray]) -> None:
        asked, known = part
        found[asked] = np.append(known, -1)[names.find(texts.take(asked), vocabulary.take(known))]

    _threads.each(search, zip(*_threads.each(_parts, [texts, vocabulary]), strict=True))
    return found


def _parts(texts: pa.Array) -> list[np.ndarray]:
    """The positions of `texts` in each part, which their last two bytes choose."""
    ends = pc.binary_slice(texts.cast(pa.string()).fill_null("").view(pa.binary()), -2, 2**30)
    ends = pc.ascii_lpad(ends.view(pa.string()), 2)
    part = (np.frombuffer(ends.buffers()[2], np.uint16, len(ends)) % _PARTS).astype(np.uint8)
    bounds = np.bincount(part, minlength=_PARTS).cumsum()[:-1]
    return np.split(np.argsort(part, kind="stable"), bounds)


def drop_users(rows: np.ndarray, *, rate: float, seed: int, epoch: int) -> np.ndarray:
    """Sends a random fraction of participants [events] to UNKNOWN, which is how that row learns."""
    dropped = np.random.default_rng([seed, epoch, 1]).random(len(rows), np.float32) < rate
    return np.where(dropped, np.int32(UNKNOWN), rows)
