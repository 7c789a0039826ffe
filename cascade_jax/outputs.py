"""Result tables as CSV, TSV, Parquet or a workbook, written whole or not at all."""

import csv
import io
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax import files
from cascade_jax.data import arrow, times
from cascade_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_MAX_SHEET_ROWS = 2**20 - 1
_MAX_CELL_LENGTH = 2**15 - 1


def check_output(
    path: epath.PathLike,
    inputs: Iterable[epath.PathLike] = (),
    *,
    suffixes: Sequence[str] = SUFFIXES,
) -> None:
    """Refuses an unknown kind of file, a folder, or one of `inputs`. Call it before the work."""
    target = epath.Path(path).expanduser()
    if target.is_dir():
        raise UserError(f"The output {target} is a folder. Name a file.")
    for source in (epath.Path(x).expanduser() for x in inputs if x):
        local = os.path.exists(target) and os.path.exists(source)
        if target == source or (local and os.path.samefile(target, source)):
            raise UserError(f"The output {target} is also an input. Choose another name.")
    if target.suffix.lower() not in suffixes:
        raise UserError(f"The output's name, {target}, must end in one of {', '.join(suffixes)}.")


def write_table(
    table: "pa.Table | pd.DataFrame",
    path: epath.PathLike,
    *,
    inputs: Iterable[epath.PathLike] = (),
) -> None:
    """Writes the kind of file that the suffix names. Null and NaN become empty cells."""
    check_output(path, inputs)
    target = epath.Path(path).expanduser()
    if not isinstance(table, pa.Table):
        table = pa.Table.from_pandas(table, preserve_index=False)
    suffix = target.suffix.lower()
    if suffix == ".parquet":
        data = _to_parquet(table)
    elif suffix == ".xlsx":
        data = _to_workbook(table)
    else:
        data = _to_text(table, "\t" if suffix == ".tsv" else ",")
    try:
        with files.write_atomically(target) as temporary:
            temporary.write_bytes(data)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror or error}.") from None


def _cells(column: pa.ChunkedArray) -> list[Any]:
    """Python values: None where empty, whole floats as integers, and moments as ISO text."""
    if pa.types.is_timestamp(column.type):
        seconds, filled = times.ticks_to_seconds(column), arrow.is_filled(column)
        return [
            times.format_date_time(x) if ok else None for x, ok in zip(seconds, filled, strict=True)
        ]
    if not pa.types.is_floating(column.type):
        return column.to_pylist()
    # Through text, so that a float32 keeps its short form.
    values = arrow.to_numpy(column.cast(pa.string()).cast(pa.float64()), np.nan).tolist()
    return [None if math.isnan(x) else int(x) if x.is_integer() else x for x in values]


def _rows(table: pa.Table) -> Iterator[Iterable[Any]]:
    yield table.column_names
    yield from zip(*map(_cells, table.columns), strict=True)


def _to_text(table: pa.Table, separator: str) -> bytes:
    text = io.StringIO()
    # The writer quotes a carriage return only if the lines end in one.
    returns = any(arrow.is_text(x) and arrow.matches(x, r"(?s).*\r.*").any() for x in table.columns)
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n" if returns else "\n")
    writer.writerows(_rows(table))
    return text.getvalue().encode()


def _to_parquet(table: pa.Table) -> bytes:
    from pyarrow import parquet

    data = io.BytesIO()
    parquet.write_table(table, data)
    return data.getvalue()


def _to_workbook(table: pa.Table) -> bytes:
    import xlsxwriter

    if len(table) > _MAX_SHEET_ROWS:
        raise UserError(
            f"A worksheet holds {_MAX_SHEET_ROWS:,} rows, not {len(table):,}. Write CSV or Parquet."
        )
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.num_columns - 1, 20)
        for row, cells in enumerate(_rows(table)):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float):
                    sheet.write_number(row, column, cell)
                elif cell is not None and len(str(cell)) > _MAX_CELL_LENGTH:
                    raise UserError(f"Row {row} has text too long for a cell. Write CSV instead.")
                elif cell is not None:
                    sheet.write_string(row, column, str(cell), as_text)
    return data.getvalue()
