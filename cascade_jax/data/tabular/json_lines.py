"""JSON Lines: an object a line, whose keys are the columns.

Arrow reads them with the types of the first lines. If that fails, Python's `json` reads every value
as text, which is slower but can say which line is bad.
"""

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
from etils import epath
lazy from pyarrow import json as arrow_json

from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import sources
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError


def read_columns(
    path: epath.Path,
    head: str,
    names: Mapping[str, Sequence[str]],
    locate: Callable[[Sequence[str], object], dict[str, int]],
) -> tuple[list[str], dict[str, Column]]:
    """Returns the keys and the wanted columns; `names` and `locate` are a `tables.Wanted`'s."""

    def where(row: int) -> str:
        return sources.read_lines(path).where(row)

    data = sources.read_text(path)
    lines = [line for line in io.StringIO(head, newline=None) if line.strip()]
    sample = list(_objects(lines[:-1] or lines, where, json.JSONDecoder()))
    first_keys = list(dict.fromkeys(key for record in sample for key in record))
    # An optional key may be left out of all the first lines.
    others = [name for theirs in names.values() for name in theirs if name not in first_keys]
    keys = first_keys + [
        x for x in others if re.search(re.escape(f'"{x}"'.encode()) + rb"\s*:", data)
    ]
    found = {name: keys[position] for name, position in locate(keys, path).items()}

    schema = pa.schema({key: _type_of(x.get(key) for x in sample) for key in found.values()})
    options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        table = arrow_json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate(full=True)
    except pa.ArrowInvalid:
        table = _read_as_text(sources.read_lines(path), schema.names)
    # A key that the search found may have stood only inside other values.
    nested = {x for x in schema.names if x not in first_keys and table[x].null_count == len(table)}
    locate([key for key in keys if key not in nested], path)
    return keys, {
        name: Column(name, table[x], where) for name, x in found.items() if x not in nested
    }


def _type_of(values: Iterable[object]) -> pa.DataType:
    types = {type(x) for x in values if x is not None}
    if not types or types - {int, float}:
        return pa.string()
    return pa.float64() if float in types else pa.int64()


def _read_as_text(lines: Column, keys: Collection[str]) -> pa.Table:
    texts: dict[str, list[str | None]] = {key: [] for key in keys}
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    for row, record in enumerate(_objects(lines.values.to_pylist(), lines.where, decoder)):
        for key, values in texts.items():
            if isinstance(value := record.get(key), dict | list):
                raise UserError(
                    f"{lines.where(row)}: {key!r} holds further values. Give one plain value a key."
                ) from None
            values.append(None if value is None else str(value))
    return pa.table({key: pa.array(values, pa.string()) for key, values in texts.items()})


def _objects(
    lines: Iterable[str], where: Callable[[int], str], decoder: json.JSONDecoder
) -> Iterator[dict]:
    for row, line in enumerate(lines):
        try:
            record = decoder.decode(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{where(row)}: {quote(line.strip())} is not a JSON object on one line."
            )
        yield record
