"""A table of results that may be larger than memory, in the scratch folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from cascade_jax.data.scale import scratch
from cascade_jax.data.scale.engine import Engine

PIECE_ROWS = 2**19
_ROW = " row"

type Share = tuple[scratch.Files, pa.Schema, int]  # One partition's rows, and how many they are.


@dataclasses.dataclass(frozen=True)
class Spilled:
    """It is read in `pieces` of consecutive rows, for as long as it holds its `engine`."""

    engine: Engine
    pieces: Sequence[Sequence[str]]
    schema: pa.Schema
    num_rows: int

    @staticmethod
    def write(table: pa.Table, row: np.ndarray, folder: str) -> Share:
        """Writes some rows, given each one's number [rows] in the whole."""
        files = scratch.scatter(table.append_column(_ROW, pa.array(row)), row // PIECE_ROWS, folder)
        return files, table.schema, len(table)

    @classmethod
    def of(cls, shares: Sequence[Share], engine: Engine) -> Self:
        files, schemas, counts = zip(*shares, strict=True)
        widest = max(schemas, key=len)  # A model adds no columns where it had nothing to forecast.
        return cls(engine, list(scratch.by_bucket(files).values()), widest, sum(counts))

    def __len__(self) -> int:
        return self.num_rows

    @property
    def column_names(self) -> list[str]:
        return self.schema.names

    def __iter__(self) -> Iterator[pa.Table]:
        for files in self.pieces:
            both = [self.schema.empty_table(), scratch.gather(files)]
            table = pa.concat_tables(both, promote_options="default")
            yield table.sort_by(_ROW).drop_columns(_ROW)

    def to_pandas(self) -> pd.DataFrame:
        return pa.concat_tables(self).to_pandas()
