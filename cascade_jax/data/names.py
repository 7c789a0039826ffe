"""The users, items and channels that a model must recognise, without keeping what they are called.

A model that has just been fitted holds names. `archive` stores each as a salted hash, so one that
was loaded holds those instead. `find` takes either.
"""

import dataclasses
import functools
import hashlib
from typing import Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import arrow

_AT_ONCE = 2**16


@dataclasses.dataclass(frozen=True)
class Hashed:
    """Names as `digests` [names]: 64 bits of BLAKE2b, keyed with a `salt`."""

    salt: str
    digests: np.ndarray

    @classmethod
    def of(cls, names: pa.Array, salt: str) -> Self:
        """Hashes text [names]."""
        keyed = hashlib.blake2b(key=salt.encode(), digest_size=8)

        def digest(name: bytes) -> bytes:
            own = keyed.copy()
            own.update(name)
            return own.digest()

        batches = (
            names[x : x + _AT_ONCE].cast(pa.binary()) for x in range(0, len(names), _AT_ONCE)
        )
        joined = b"".join([b"".join(map(digest, x.to_pylist())) for x in batches])
        return cls(salt, np.frombuffer(joined, "<u8"))

    def __len__(self) -> int:
        return len(self.digests)

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The digests ascending, and their positions."""
        return self.digests[order := np.argsort(self.digests, kind="stable")], order

    def find(self, names: pa.Array) -> np.ndarray:
        """[names] the position of each, or -1."""
        if len(self) == 0:
            return np.full(len(names), -1)
        asked = Hashed.of(names, self.salt).digests
        digests, position = self._sorted
        found = digests[:-1].searchsorted(asked)
        return np.where(digests[found] == asked, position[found], -1)


type Names = pa.Array | Hashed


def find(texts: pa.Array, names: Names) -> np.ndarray:
    """[texts] position of each among `names`, or -1."""
    if not isinstance(names, Hashed):
        return arrow.find(texts, names)
    distinct = pa.chunked_array(texts).fill_null("").dictionary_encode().combine_chunks()
    return names.find(distinct.dictionary)[np.asarray(distinct.indices)]
