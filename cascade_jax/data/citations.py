"""Citation graphs as cascades: each paper is a root, and the papers that cite it take part."""

import numpy as np
import pyarrow as pa

from cascade_jax.data.counting import Rows
from cascade_jax.errors import UserError

MAX_REFERENCES = 10_000  # Of one paper. Choosing its parents takes up to the square of this.


def citation_rows(ids: pa.Array, time: np.ndarray, citing: np.ndarray, cited: np.ndarray) -> Rows:
    """Makes a cascade of every paper. A citer's parent is the latest earlier member it cites.

    Args:
        ids: [papers] text.
        time: [papers] float64.
        citing: [citations] index of a paper.
        cited: [citations] index of a paper.
    """
    by_time = np.argsort(time, kind="stable")
    rank = np.empty(len(time), np.int64)
    rank[by_time] = np.arange(len(time))
    pairs = np.sort(rank[citing] << 32 | rank[cited])
    citing, cited = by_time[pairs >> 32], by_time[pairs & 0xFFFFFFFF]

    references = np.bincount(citing, minlength=len(time))
    if references.max(initial=0) > MAX_REFERENCES:
        raise UserError(
            f"Paper {ids[int(references.argmax())]} cites {references.max():,} others; the limit "
            f"is {MAX_REFERENCES:,}. The citing paper belongs in the first column."
        )

    # A paper's references are adjacent and in time order. Each citation tries those that are
    # later than its own root, latest first, until it meets one that also cites the root.
    parent = cited.copy()
    earlier = np.bincount(citing, time[cited] < time[citing], len(time)).astype(np.int64)
    first_reference = np.searchsorted(pairs, rank << 32)
    trying = (first_reference + earlier - 1)[citing]
    active = np.arange(len(pairs))
    while (left := trying > active).any():
        active, trying = active[left], trying[left]
        wanted = pairs[trying] << 32 | pairs[active] & 0xFFFFFFFF
        hit = pairs[np.searchsorted(pairs[:-1], wanted)] == wanted
        hit[hit] = time[cited[trying[hit]]] > time[cited[active[hit]]]
        parent[active[hit]] = cited[trying[hit]]
        trying = np.where(hit, -1, trying - 1)

    papers = np.arange(len(time))
    user = np.concatenate([citing, papers])
    return Rows(
        ids=ids,
        users=ids,
        cascade=np.concatenate([cited, papers]),
        user=user,
        time=time[user],
        is_root=np.arange(len(user)) >= len(citing),
        link_row=np.arange(len(citing)),
        link_user=parent,
    )
