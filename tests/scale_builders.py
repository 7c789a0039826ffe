"""Making small inputs take the way of large ones."""

import contextlib

import numpy as np
import pytest

from cascade_jax.data.context import buckets
from cascade_jax.data.scale import spilled
from cascade_jax.data.tabular import shards


@contextlib.contextmanager
def partitions(count):
    """Within it, every input is divided into so many."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "num_partitions", lambda *_: count)
        patch.setattr(spilled, "PIECE_ROWS", 20)
        patch.setattr(buckets, "_BUCKET", 2500 // count)
        yield


def lake(table, folder, files=3):
    """Shuffles rows over some files of CSV and Parquet, so that every cascade is spread."""
    folder.mkdir()
    order = np.random.default_rng(0).permutation(len(table))
    for index, rows in enumerate(np.array_split(order, files)):
        own = table.iloc[rows]
        if index % 2:
            own.to_parquet(folder / f"{index}.parquet", index=False)
        else:
            own.to_csv(folder / f"{index}.csv", index=False)
    return folder
