"""What tasks leave for one another in the scratch folder: Arrow datasets, and named arrays.

Every write has a new name, and is known only from what its task returns. So a task that was cut
short or run twice leaves nothing that is read.
"""

import collections
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
lazy from pyarrow import dataset

from cascade_jax import _threads

type Files = dict[int, str]  # By bucket.


def _new_path(parent: str) -> str:
    return os.path.join(parent, uuid.uuid4().hex)


def new_folder(parent: str) -> str:
    """Nothing makes a `parent` again, so tasks that outlive the scratch folder write no more."""
    os.mkdir(path := _new_path(parent))
    return path


def remove(folder: str) -> None:
    """In the background, since some disks take minutes over many files."""
    _threads.in_background(shutil.rmtree, folder, True)


def scatter(table: pa.Table, bucket: np.ndarray, folder: str) -> Files:
    """Writes a dataset that is partitioned by each row's `bucket` [rows], keeping their order."""
    bucket, files = bucket.astype(np.uint16), {}
    order = np.argsort(bucket, kind="stable")  # Arrow then writes a few long batches.

    def note(file: Any) -> None:
        files[int(os.path.basename(file.path).partition("_")[0])] = file.path

    dataset.write_dataset(
        table.append_column("bucket", pa.array(bucket)).combine_chunks().take(order),
        new_folder(folder),
        format="ipc",
        partitioning=dataset.partitioning(pa.schema({"bucket": pa.uint16()}), flavor="filename"),
        create_dir=False,
        max_partitions=2**16,
        max_open_files=128,
        preserve_order=True,
        use_threads=False,
        file_visitor=note,
    )
    return files


def by_bucket(written: Iterable[Files]) -> dict[int, list[str]]:
    """The files of each bucket that has any, in ascending order of bucket."""
    found = collections.defaultdict(list)
    for files in written:
        for bucket, path in files.items():
            found[bucket].append(path)
    return dict(sorted(found.items()))


def read(path: str) -> pa.Table:
    """It takes memory only where it is looked at."""
    return pa.ipc.open_file(pa.memory_map(path)).read_all()


def gather(paths: Iterable[str]) -> pa.Table:
    """Files end to end. A column is null in those that lack it."""
    return pa.concat_tables(map(read, paths), promote_options="permissive")


def save(arrays: Mapping[str, np.ndarray | pa.Array], folder: str) -> str:
    """Writes arrays of any lengths, and returns the file."""
    lists = {k: pa.LargeListArray.from_arrays([0, len(x)], x) for k, x in arrays.items()}
    table = pa.table(lists)
    with pa.ipc.new_file(path := _new_path(folder), table.schema) as file:
        file.write(table)
    return path


def load(path: str) -> dict[str, Any]:
    """Reverses `save`. Text comes as Arrow's, and the rest as NumPy's, which cannot be changed."""
    table = read(path)
    arrays = {name: table[name].chunk(0).values for name in table.column_names}
    return {k: x if pa.types.is_string(x.type) else np.asarray(x) for k, x in arrays.items()}
