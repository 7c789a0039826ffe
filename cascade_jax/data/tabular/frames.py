"""Tables whose columns have types: pandas, Arrow and Parquet. Nested fields are named with dots."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd
lazy from pyarrow import parquet

from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import arrow, json_records, streams
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

# The names of all columns, what reads those at some positions by our names, and the row count.
type Opened = tuple[list[str], Callable[[Mapping[str, int]], Iterable[dict[str, Column]]], int]

_SAMPLE = 1000
_CHUNK_ROWS = 2**18


def _in_memory(row: int) -> str:
    return f"Row {row + 1}"


def open_pandas(frame: pd.DataFrame) -> Opened:
    if frame.ndim == 1:  # As from groupby(...).sum().
        frame = frame.to_frame()
    if frame.columns.nlevels > 1:  # As from pivot.
        frame = frame.set_axis([" ".join(str(x) for x in xs) for xs in frame.columns], axis=1)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header, places = [], []
    for i, (name, kind) in enumerate(frame.dtypes.items()):
        cells = frame.iloc[:, i].dropna().iloc[:_SAMPLE] if kind == "O" else ()
        for keys in json_records.keyed(cells) or [()]:
            header.append(".".join(map(str, (name, *keys))))
            places.append((i, keys))

    def values(i: int, keys: json_records.Path) -> arrow.Values:
        series = frame.iloc[:, i]
        return (
            arrow.from_python(json_records.pick(list(series), keys)) if keys else _to_arrow(series)
        )

    def read(found: Mapping[str, int]) -> Iterator[dict[str, Column]]:
        yield {name: Column(name, values(*places[i]), _in_memory) for name, i in found.items()}

    return header, read, len(frame)


def _to_arrow(series: pd.Series) -> arrow.Values:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    with contextlib.suppress(pa.ArrowException, OverflowError):  # Mixed types.
        values = _decoded(pa.array(series, from_pandas=True))
        # Of objects, Arrow gives all the precision and zone of the first, and keeps UUIDs as bytes.
        dated = pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)
        if series.dtype != object or not (dated or isinstance(values.type, pa.BaseExtensionType)):
            return values
    return pa.array(series.astype(object).map(str, na_action="ignore"), from_pandas=True)


def _decoded(values: arrow.Values) -> arrow.Values:
    """Undoes the encodings that few of Arrow's functions take. A period is its first moment."""
    if pa.types.is_dictionary(values.type):
        parts = pa.chunked_array(values).chunks
        kind = _decoded(pa.array([], values.type.value_type)).type
        return pa.chunked_array([pc.take(_decoded(x.dictionary), x.indices) for x in parts], kind)
    if getattr(values.type, "extension_name", "") == "pandas.period":
        return pa.array(values.to_pandas().dt.to_timestamp(), from_pandas=True)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def open_arrow(table: pa.Table) -> Opened:
    table = _flat(table)

    def read(found: Mapping[str, int]) -> Iterator[dict[str, Column]]:
        yield {name: Column(name, _decoded(table[i]), _in_memory) for name, i in found.items()}

    return table.column_names, read, len(table)


def open_parquet(path: streams.File) -> Opened:
    @contextlib.contextmanager
    def opened() -> Iterator[parquet.ParquetFile]:
        with streams.opened(path, streams.ANY_SIZE) as stream:
            try:
                yield parquet.ParquetFile(stream, buffer_size=streams.HEAD_BYTES, pre_buffer=False)
            except (OSError, pa.ArrowInvalid) as error:
                raise UserError(
                    f"{path} is a damaged Parquet file ({quote(str(error))})."
                ) from None

    def read(found: Mapping[str, int]) -> Iterator[dict[str, Column]]:
        names, above = [header[position] for position in set(found.values())], 0
        with opened() as file:
            batches = file.iter_batches(_CHUNK_ROWS, columns=names) if count else [empty]
            for table in map(_flat, map(pa.table, batches)):
                where = functools.partial(_in_file, path, above)
                yield {k: Column(k, _decoded(table[header[i]]), where) for k, i in found.items()}
                above += len(table)

    pa.array(pd.PeriodIndex([], freq="D"))  # Registers the type, or periods are read as integers.
    with opened() as file:
        empty, count = _flat(file.schema_arrow.empty_table()), file.metadata.num_rows
    return (header := empty.column_names), read, count


def _in_file(path: streams.File, above: int, row: int) -> str:
    return f"{path}, row {above + row + 1}"
