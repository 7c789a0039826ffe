"""Result tables as CSV, TSV, JSON, Parquet or a workbook, written whole or not at all."""

import codecs
import contextlib
import csv
import datetime
import io
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath
lazy import pandas as pd
lazy import xlsxwriter
lazy from pyarrow import parquet

from cascade_jax import _files, _terminal
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.events import reading
from cascade_jax.data.messages import logger, quote
from cascade_jax.data.tabular import arrow, times
from cascade_jax.data.tabular.inputs import files_of
from cascade_jax.errors import UserError

SUFFIXES = (".csv", ".tsv", ".json", ".parquet", ".xlsx")
PAGE_SUFFIXES = (".html", ".htm")
_MAX_SHEET_ROWS = 2**20 - 1
_MAX_CELL_LENGTH = 2**15 - 1
_ROWS_AT_A_TIME = 2**16
# Where a spreadsheet may begin a cell, and a formula there. Without brackets, quotes or operators,
# +, - and @ can call nothing, so ids such as -zY8x and @ann are left alone.
_FORMULA = r"(^|;)(\s*(?:=|[-+@][^;]*[(!|=+*&^\"\[]))"


def check_output(
    path: epath.PathLike,
    inputs: Iterable[epath.PathLike] = (),
    *,
    suffixes: Sequence[str] = SUFFIXES,
) -> None:
    """Refuses an unknown kind of file, one of `inputs`, or a place that cannot be written to.

    Call it before the work. A table may also go to `-`, which is standard output.
    """
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"A file to write is named by a path, not by {path!r}.")
    if path == _terminal.STANDARD_OUTPUT and suffixes == SUFFIXES:
        return
    named, target = epath.Path(path).expanduser(), destination(path)
    files = (*_files_read(epath.Path(x).expanduser()) for x in inputs if x)
    for source in map(destination, files):
        local = os.path.exists(target) and os.path.exists(source)
        same = os.path.samefile(target, source) if local else target.resolve() == source.resolve()
        if same:
            raise UserError(f"The output {named} is also an input. Choose another name.")
    if named.suffix.lower() not in suffixes and not os.path.isdir(target):
        raise UserError(f"The output's name, {named}, must end in one of {', '.join(suffixes)}.")
    _files.check_writable(target)


def check_outputs(inputs: Sequence[Any], *, table: Any = None, page: Any = None) -> None:
    """Calls `check_output` for a table and a page, where they are named."""
    for path, suffixes in ((table, SUFFIXES), (page, PAGE_SUFFIXES)):
        if path is not None and str(path):
            check_output(path, inputs, suffixes=suffixes)


def _files_read(path: epath.Path) -> Iterable[epath.Path]:
    """Some kinds of folder have files that are no input, such as an earlier output."""
    if daily_reading.is_daily_folder(path):
        return daily_reading.tables_in(path).values()
    return () if reading.research_reader(path) else files_of(path)


def destination(path: epath.PathLike) -> epath.Path:
    """The file that a user means by a name. A symbolic link is written through, not replaced."""
    target = epath.Path(path).expanduser()
    return epath.Path(os.path.realpath(target)) if os.path.islink(target) else target


def write_table(table: pa.Table | pd.DataFrame, path: epath.PathLike) -> None:
    """Writes the kind of file that the suffix names. Null and NaN become empty cells."""
    write_tables({path: table})


def write_tables(
    tables: Mapping[epath.PathLike, pa.Table | pd.DataFrame], *, overwrite: bool = True
) -> None:
    """Writes all or none. Without `overwrite`, a file that holds anything else is refused."""
    with contextlib.ExitStack() as unfinished:
        for path, table in tables.items():
            check_output(path)
            if path == _terminal.STANDARD_OUTPUT:
                with contextlib.suppress(BrokenPipeError):  # As after `| head`.
                    _write_text(_as_arrow(table), sys.stdout.buffer, ",")
                continue
            temporary = unfinished.enter_context(_files.writing(target := destination(path)))
            dump_table(table, temporary, epath.Path(path).suffix.lower())
            if not overwrite and target.exists() and target.read_bytes() != temporary.read_bytes():
                raise UserError(
                    f"{path} exists and holds other data, so it was left as it is. Choose another "
                    "name, or add --overwrite."
                )


def write_page(page: str, path: epath.PathLike) -> None:
    """Writes a report that a user has named."""
    _files.write_bytes(destination(path), page.encode())


def _as_arrow(table: pa.Table | pd.DataFrame) -> pa.Table:
    return (
        table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False)
    )


def dump_table(table: pa.Table | pd.DataFrame, path: epath.Path, suffix: str) -> None:
    """Writes one of `SUFFIXES` straight to a file."""
    table = _as_arrow(table)
    with path.open("wb") as file:  # A bucket's may have no method but `write`.
        if suffix == ".parquet":
            parquet.write_table(table, data := io.BytesIO())
            file.write(data.getvalue())
        elif suffix == ".xlsx":
            file.write(_to_workbook(table))
        elif suffix == ".json":
            _write_records(table, file)
        else:
            _write_text(table, file, "\t" if suffix == ".tsv" else ",")


def _cells(column: pa.Array) -> list[Any]:
    """Python values: None where empty, whole floats as integers, and moments as ISO text."""
    if pa.types.is_timestamp(column.type):
        seconds, filled = times.ticks_to_seconds(column), arrow.is_filled(column)
        return [
            times.format_date_time(x) if ok else None for x, ok in zip(seconds, filled, strict=True)
        ]
    if not pa.types.is_floating(column.type):
        return column.to_pylist()
    # Through text, so that a float32 keeps its short form.
    values = np.asarray(column.cast(pa.string()).cast(pa.float64())).tolist()
    return [None if math.isnan(x) else int(x) if x.is_integer() else x for x in values]


def _rows(table: pa.Table) -> Iterator[Sequence[Any]]:
    """The header, and then each row's cells."""
    yield table.column_names
    for batch in table.to_batches(_ROWS_AT_A_TIME):
        yield from zip(*map(_cells, batch.columns), strict=True)


def _write_records(table: pa.Table, file: BinaryIO) -> None:
    """A JSON array with an object for each row, one to a line. JSON has no infinity: it is null."""
    names, encode = next(rows := _rows(table)), json.JSONEncoder(default=str).encode
    file.write(b"[")
    for index, row in enumerate(rows):
        cells = (None if x in (math.inf, -math.inf) else x for x in row)
        file.write(b",\n"[index == 0 :] + encode(dict(zip(names, cells, strict=True))).encode())
    file.write(b"\n]\n")


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    count = 0
    for index, column in enumerate(table.columns):
        if arrow.is_text(column) and (live := arrow.matches(column, f"(?s).*{_FORMULA}.*").sum()):
            escaped = pc.replace_substring_regex(column, _FORMULA, r"\1'\2")
            table, count = table.set_column(index, table.field(index), escaped), count + live
    if count:
        logger.warning(
            f"Cells that a spreadsheet would run as formulas, written after an apostrophe: "
            f"{count:,}. JSON, Parquet and .xlsx keep them exactly."
        )
    return table


def _write_text(table: pa.Table, file: BinaryIO, separator: str) -> None:
    table = _escape_formulas(table)
    # The writer quotes a carriage return only if the lines end in one.
    returns = any(arrow.is_text(x) and arrow.matches(x, r"(?s).*\r.*").any() for x in table.columns)
    text, line_end = codecs.getwriter("utf-8")(file), "\r\n" if returns else "\n"
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(_rows(table))


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """A forecast of daily series gets dates for its days, and whole views."""
    if "views_low" not in table.column_names:
        return table
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name.endswith("_day") and arrow.is_text(column):
            table = table.set_column(index, name, column.cast(pa.date32()))
        elif name.startswith("views"):
            table = table.set_column(index, name, pc.round(column))
    return table


def _to_workbook(table: pa.Table) -> bytes:
    if len(table) > _MAX_SHEET_ROWS:
        raise UserError(
            f"A worksheet holds {_MAX_SHEET_ROWS:,} rows, not {len(table):,}. Write CSV or Parquet."
        )
    table, data = _for_spreadsheets(table), io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        # So that the same table gives the same file.
        workbook.set_properties({"created": datetime.datetime(2000, 1, 1)})
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        as_date = workbook.add_format({"num_format": "yyyy-mm-dd"})
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.num_columns - 1, 20)
        for row, cells in enumerate(_rows(table)):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float | None):
                    sheet.write(row, column, cell)
                elif isinstance(cell, datetime.date):
                    sheet.write_datetime(row, column, cell, as_date)
                elif len(str(cell)) > _MAX_CELL_LENGTH:
                    raise UserError(
                        f"A worksheet's cell holds {_MAX_CELL_LENGTH:,} characters, and "
                        f"{quote(str(cell))} has more. Write CSV or Parquet."
                    )
                else:
                    sheet.write_string(row, column, str(cell), as_text)
    return data.getvalue()
