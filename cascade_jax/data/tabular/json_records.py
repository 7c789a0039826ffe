"""JSON as people save it: a value a line, an array, or a document over many lines.

Its objects are *records*, and their keys are columns, with dots where they are nested. msgspec
decodes only the keys that are asked for, a batch of lines at a time, so that the rest costs no
memory. What it refuses goes to Python's `json`, which allows more and says where the fault is.
"""

import collections
import contextlib
import itertools
import json
import re
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
lazy import msgspec

from cascade_jax.data.messages import IN_COLUMNS, logger, quote
from cascade_jax.data.tabular import arrow, streams
from cascade_jax.data.tabular.sources import Column
from cascade_jax.data.tabular.streams import File
from cascade_jax.errors import UserError

MAX_DEPTH = 1000  # Of nesting. More is read for as long as the stack lasts.
_LISTED_DEPTH = 6  # Keys that lie deeper can be named, but are not listed.
_LONG_BYTES = 2**22
_SAMPLE_RECORDS = 2000

type Path = tuple[str, ...]


def is_json(head: bytes) -> bool:
    """Whether text begins as records do, perhaps after a line that was cut."""
    return bool(re.match(rb'(\s|null\b|[\[,])*(\{\s*["}]|\]|\Z)|.*\}\s*\n\s*\{\s*"', head[:4096]))


def _texts(path: File) -> Iterator[tuple[int, list[bytes]]]:
    """Batches of lines, each with the number of its first. A document is one text."""

    def checked() -> Iterator[bytes]:
        length = 0
        for block in streams.text_blocks(path, streams.ANY_SIZE, may_be_cut=True):
            length = len(block) if b"\n" in block else length + len(block)
            streams.check_bytes(length, f"A line of {path}")
            yield block

    file, number = streams.as_file(checked()), 1
    lines = file.readlines(streams.HEAD_BYTES)
    first = next(filter(bytes.strip, lines), b"").strip()
    if first.endswith((b"{", b"[", b",")) or (first.startswith(b"[") and not first.endswith(b"]")):
        yield 1, [b"".join(streams.text_blocks(path))]
        return
    while lines:
        yield number, lines
        number, lines = number + len(lines), file.readlines(streams.HEAD_BYTES)


def batches(path: File, kind: Any) -> Iterator[tuple[list[Any], np.ndarray]]:
    """The records as a `kind` that msgspec knows, and their lines [records]. A null is None."""
    value: Any = kind | list[kind | None] | None
    decoder, cut, count = msgspec.json.Decoder(value), None, 0
    for first, texts in _texts(path):
        records: list[Any] = []
        with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            records = list(map(decoder.decode, texts))
        lines: Sequence[int] = range(first, first + len(records))
        if cut or not records or list in set(map(type, records)):
            records, lines = [], []
            for line, text in enumerate(texts, first):
                if cut and text.strip():
                    raise cut
                try:
                    found = _records_of(text, decoder, path, line)
                except _Unfinished as error:
                    found, cut = [], error
                records += found
                lines += [line] * len(found)
        count += len(records)
        yield records, np.array(lines, np.int64)
    if cut and not count:
        raise cut
    if cut:
        logger.warning(f"{cut.place} is the last and is cut off, so it is left out.")


class _Unfinished(UserError):
    """A line that is no JSON, and may be where a collector stopped."""

    place = ""


def _records_of(text: bytes, decoder: Any, path: File, line: int) -> list[Any]:
    try:
        try:
            values = decoder.decode_lines(text)
        except msgspec.DecodeError, UnicodeError:
            values = [
                msgspec.convert(x, decoder.type) for x in _tolerant(text.decode(errors="ignore"))
            ]
    except RecursionError:
        raise UserError(
            f"{path}, line {line} nests deeper than the limit of {MAX_DEPTH:,} levels."
        ) from None
    except msgspec.ValidationError as error:
        shown = quote(text[:100].decode(errors="ignore").strip())
        raise UserError(
            f"{path}, line {line}: {shown} is not a record like the others ({error})."
        ) from None
    except json.JSONDecodeError as error:
        lines = error.doc.strip().split("\n")
        inside = min(error.lineno, len(lines)) - 1
        place = f"{path}, line {line + inside}"
        problem = f"{place}: {quote(lines[inside].strip())} is not whole JSON. Mend or remove it."
        if len(lines) > 1 or not lines[0].startswith(("{", "[")):
            raise UserError(problem) from None
        unfinished = _Unfinished(problem)
        unfinished.place = place
        raise unfinished from None
    return [*(x if type(x) is list else [x]) for x in values]


def _tolerant(text: str) -> Iterator[Any]:
    """Values one after another, with NaN, control characters or half an emoji in them."""
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
    value, end = re.compile(r"[^\s\ufeff]"), 0
    while found := value.search(text, end):
        decoded, end = decoder.raw_decode(text, found.start())
        yield decoded


def sample(path: File) -> list[dict]:
    """The first records, with all their keys."""
    records: list[dict] = []
    decoder = msgspec.json.Decoder()
    for first, texts in _texts(path):
        for line, text in enumerate(texts, first):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                text = _shortened(text)
            try:
                records += [x for x in _records_of(text, decoder, path, line) if type(x) is dict]
            except _Unfinished:
                if not records:
                    raise
            if len(records) >= _SAMPLE_RECORDS:
                break
        if records:
            break
    return records[:_SAMPLE_RECORDS]


def _shortened(text: Any) -> Any:
    """JSON whose long arrays keep only their beginning."""
    if len(text) <= _LONG_BYTES:
        return text
    inner = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(inner, list):
        return msgspec.json.encode(inner[:_SAMPLE_RECORDS])
    return msgspec.json.encode({key: msgspec.Raw(_shortened(x)) for key, x in inner.items()})


def keyed(records: Iterable[Any], above: Path = ()) -> dict[Path, list[Any]]:
    """The values that are no objects, under the keys that lead to them."""
    values = collections.defaultdict(list)
    for key, value in itertools.chain.from_iterable(x.items() for x in records if type(x) is dict):
        values[key].append(value)
    found: dict[Path, list[Any]] = {}
    for key, own in values.items():
        inner = keyed(own, (*above, key)) if len(above) < _LISTED_DEPTH else {}
        found |= inner or {(*above, key): own}
    return found


def tables_in(records: list[dict]) -> dict[Path, dict[str, Path]]:
    """The columns of the records, at (), and of each list of records in them, as in an API's pages.

    A column is its name, to its keys.
    """
    outer = keyed(records)
    tables: dict[Path, Collection[Path]] = {(): outer}
    for keys, values in outer.items():
        inner = [*x[:_SAMPLE_RECORDS] for x in values if type(x) is list]
        if (found := keyed(inner)) or (len(records) == 1 and values == [[]]):
            tables[keys] = found
    return {at: {".".join(map(str, x)): x for x in table} for at, table in tables.items()}


def pick(records: list[Any], keys: Path) -> list[Any]:
    """[records] the value that the keys lead to; None where one is missing."""
    for key in keys:
        records = [x.get(key) if type(x) is dict else None for x in records]
    return records


def _only(paths: Collection[Path]) -> Any:
    """The type of an object of which only these keys are decoded."""
    fields = {}
    for key in {x[0] for x in paths}:
        rests = [x[1:] for x in paths if x[0] == key]
        inner = _only(rests) if all(rests) else None
        listed = inner and types.GenericAlias(list, inner | None)
        fields[key] = inner | listed | str | float | bool | None if inner else Any
    return TypedDict("Record", fields, total=False)  # type: ignore[operator]


def read_chunks(path: File, within: Path, paths: Mapping[str, Path]) -> Iterator[dict[str, Column]]:
    """Reads the `paths` of each record, or of those in its list at `within`, by any names."""
    for records, lines in batches(path, _only([within + x for x in paths.values()])):
        if within:
            pages = [x if type(x) is list else [x] for x in pick(records, within)]
            records, lines = [*x for x in pages], np.repeat(lines, list(map(len, pages)))
        where, columns = locator(path, lines), {}
        for name, keys in paths.items():
            values = pick(records, keys)
            if {dict, list} & set(map(type, values)):
                row = next(i for i, x in enumerate(values) if isinstance(x, dict | list))
                inner = ", ".join(".".join(x) for x in keyed([values[row]], keys))
                advice = f"Name one of {inner} in {IN_COLUMNS}" if inner else "Give each key one"
                name = quote(".".join(keys))
                raise UserError(f"{where(row)}: {name} holds further values. {advice}.")
            columns[name] = Column(name, arrow.from_python(values), where)
        yield columns


def locator(path: File, lines: np.ndarray) -> Callable[[int], str]:
    """A `Column.where` for rows that stand on these `lines` [rows]."""

    def where(row: int) -> str:
        same = np.flatnonzero(lines == lines[row])
        record = f", record {row - same[0] + 1}" if len(same) > 1 else ""
        line = "" if record and lines[-1] == 1 else f", line {lines[row]}"
        return f"{path}{line}{record}"

    return where
