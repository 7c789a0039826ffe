"""Result tables as CSV, TSV, JSON, Parquet or a workbook. A large one comes in pieces."""

import datetime
import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import xlsxwriter
lazy from pyarrow import parquet

from cascade_jax.data import messages
from cascade_jax.data.messages import Count, logger, quote
from cascade_jax.data.scale.spilled import PIECE_ROWS, Spilled
from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

type Table = pa.Table | Spilled

_MAX_SHEET_ROWS = 2**20 - 1
_MAX_CELL_LENGTH = 2**15 - 1
_ROWS_AS_TEXT = 2**16  # At a time.
# Where a spreadsheet may begin a cell, and a formula there. Without brackets, quotes or operators,
# +, - and @ can call nothing, so ids such as -zY8x and @ann are left alone.
_FORMULA = r"(^|;)(\s*(?:=|[-+@][^;]*[(!|=+*&^\"\[]))"


def pieces(table: Table) -> Iterable[pa.Table]:
    """At least one, and the same whether or not the table was in memory."""
    if isinstance(table, Spilled):
        return table
    return (table[x : x + PIECE_ROWS] for x in range(0, max(len(table), 1), PIECE_ROWS))


def write(table: Table, file: BinaryIO, suffix: str) -> None:
    """Null and NaN become empty cells. A bucket's `file` may have no method but `write`."""
    if suffix == ".parquet":
        with parquet.ParquetWriter(pa.PythonFile(file, "w"), table.schema) as writer:
            for piece in pieces(table):
                writer.write_table(piece)
    elif suffix == ".xlsx":
        file.write(_to_workbook(table))
    elif suffix == ".json":
        _write_records(table, file)
    else:
        _write_text(table, file, "\t" if suffix == ".tsv" else ",")


def _batches(table: Table) -> Iterator[list[pa.Array]]:
    for piece in pieces(table):
        yield from (x.columns for x in piece.combine_chunks().to_batches(_ROWS_AS_TEXT) if len(x))


def _as_text(column: pa.Array) -> pa.Array:
    """Null where empty, whole floats as integers, and moments in ISO form."""
    if pa.types.is_timestamp(column.type):
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring_regex(text, r"(.*) (.*?)(?:\.0+|(\.\d*?)0*)$", r"\1T\2\3Z")
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    values = np.asarray(column) + 0  # Not -0.
    text = pa.array(values, from_pandas=True).cast(pa.string())
    is_long = (np.abs(values) >= 1e10) & (np.abs(values) < 1e16)  # Arrow would use an exponent.
    long = pa.array([str(x).removesuffix(".0") for x in values[is_long].tolist()], pa.string())
    return pc.replace_with_mask(text, is_long, long) if len(long) else text


def _replaced(text: pa.Array, pattern: str, replace: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Passes the entries in which a regular expression is found through a function."""
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return (
        pc.replace_with_mask(text, found, replace(text.filter(found))) if found.true_count else text
    )


def _enclosed(text: pa.Array, mark: str = '"') -> pa.Array:
    return pc.binary_join_element_wise(mark, text, mark, "")


def _write_records(table: Table, file: BinaryIO) -> None:
    """A JSON array with an object for each row, one to a line. JSON has no infinity: it is null."""

    def escaped(text: pa.Array) -> pa.Array:
        return pa.array([json.dumps(x)[1:-1] for x in text.to_pylist()])

    def cells(column: pa.Array) -> pa.Array:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_finite(column), column, None)
        text = _as_text(column)
        if arrow.is_text(column) or pa.types.is_temporal(column.type):
            text = _enclosed(_replaced(text, r'[^ -~]|["\\]', escaped))
        return text.fill_null("null")

    keys = [f", {json.dumps(name)}: " for name in table.column_names]
    keys[0] = ",\n{" + keys[0].removeprefix(", ")
    file.write(b"[")
    for index, columns in enumerate(_batches(table)):
        fields = [*pair for pair in zip(keys, map(cells, columns), strict=True)]
        file.write(arrow.joined(pc.binary_join_element_wise(*fields, "}", ""))[index == 0 :])
    file.write(b"\n]\n")


def _write_text(table: Table, file: BinaryIO, separator: str) -> None:
    def harmless(text: pa.Array) -> pa.Array:
        logger.warning(
            "Cells that a spreadsheet would run as formulas, written after an apostrophe: %s. "
            "JSON, Parquet and .xlsx keep them exactly.",
            Count(len(text)),
        )
        return pc.replace_substring_regex(text, _FORMULA, r"\1'\2")

    def quoted(text: pa.Array) -> pa.Array:
        return _enclosed(pc.replace_substring(text, '"', '""'))

    def cells(column: pa.Array) -> pa.Array:
        text = _as_text(column)
        if pa.types.is_boolean(column.type):
            return pc.ascii_capitalize(text)
        if arrow.is_text(column) and arrow.contains_any(text, f'=+-@"\r\n{separator}'):
            return _replaced(_replaced(text, _FORMULA, harmless), f'["\r\n{separator}]', quoted)
        return text

    header = [pa.array([name]) for name in table.column_names]
    with messages.held_back() as said:
        for columns in (*x for x in ([header], _batches(table))):
            rows = pc.binary_join_element_wise(
                *map(cells, columns), separator, null_handling="replace"
            )
            file.write(arrow.joined(pc.binary_join_element_wise(rows, "", "\n")))
    messages.repeat(said)


def _to_workbook(table: Table) -> bytes:
    if len(table) > _MAX_SHEET_ROWS:
        raise UserError(
            f"A worksheet holds {_MAX_SHEET_ROWS:,} rows, not {len(table):,}. Write CSV or Parquet."
        )
    data, is_daily = io.BytesIO(), "views_low" in table.column_names
    with xlsxwriter.Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        # So that the same table gives the same file.
        workbook.set_properties({"created": datetime.datetime(2000, 1, 1)})
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        as_date = workbook.add_format({"num_format": "yyyy-mm-dd"})
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(table.column_names) - 1, 20)
        whole = pa.concat_tables(pieces(table)).combine_chunks()
        for index, name in enumerate(table.column_names):
            sheet.write_string(0, index, name, as_text)
            column, writer, style = whole[index].combine_chunks(), sheet.write_number, None
            if is_daily and name.startswith("views"):
                column = pc.round(column)
            if pa.types.is_date(column.type) or (is_daily and name.endswith("_day")):
                column, writer, style = column.cast(pa.date32()), sheet.write_datetime, as_date
            elif pa.types.is_boolean(column.type):
                writer = sheet.write_boolean
            elif pa.types.is_floating(column.type):  # Through text, so that a float32 stays short.
                column = _as_text(column).cast(pa.float64())
            elif not pa.types.is_integer(column.type):
                column, writer, style = _checked(_as_text(column)), sheet.write_string, as_text
            for row, cell in enumerate(column.to_pylist(), 1):
                if cell is not None:
                    writer(row, index, cell, style)
    return data.getvalue()


def _checked(text: pa.Array) -> pa.Array:
    for cell in text.filter(pc.greater(pc.utf8_length(text), _MAX_CELL_LENGTH)):
        raise UserError(
            f"A worksheet's cell holds {_MAX_CELL_LENGTH:,} characters, and {quote(str(cell))} has "
            "more. Write CSV or Parquet."
        )
    return text
