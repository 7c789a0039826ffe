"""CSV and its relatives: finding the separator and the header, and reading the rows.

Arrow reads the rows, a chunk at a time. It cannot say on which line one stands, so for a message
Python's `csv` reads the file again.
"""

import csv
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import csv as arrow_csv

from cascade_jax import _threads
from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import arrow, streams
from cascade_jax.data.tabular.sources import Column
from cascade_jax.data.tabular.streams import File
from cascade_jax.errors import UserError

CHUNK_BYTES = 2**23
_THREADS = 4
_SEPARATORS = ",\t;| "
_MAX_TITLE_LINES = 50
_MAX_ROW_BYTES = 2**22
_RULE = r"[-=+:]{2,}"  # Under a header, from Markdown and SQL clients.
# Lines of another width that hold no data: blanks, rules, code fences, and counts of rows.
_FILLER = re.compile(
    r'[-=+:\s",;|]*|```\w*|\(\d+ rows?( affected)?\)|\d+ rows? (in set|selected).*'
    r"|Showing top \d+ results"
)
_STRAY_QUOTE = 'runs over several lines. Look for a stray quote (").'


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a file is divided into fields, and what stands above its rows."""

    separator: str
    header: list[str]
    num_lines: int  # Up to and including the header's.
    num_bytes: int
    quoting: bool = True  # False where a quote is a character like any other.

    @property
    def end_mark(self) -> str:
        """A row with a field too many, to append. A quote that is never closed swallows it."""
        return "\x1aend" + self.separator * len(self.header)


def find_layout(
    head: str, find: Callable[[Sequence[str]], Collection[str]], required: Sequence[str]
) -> Layout:
    """Finds the first line in which `find` finds what is required, else the likeliest header."""
    lines = list(itertools.islice(io.StringIO(head, newline=""), _MAX_TITLE_LINES + 1))
    best, best_score = Layout(",", [], 0, 0), (False, False, 0, 0)
    for index, separator in itertools.product(range(len(lines)), _SEPARATORS):
        if best_score[0] and best_score[1] and separator != best.separator:
            continue
        header, end = _split(lines, index, separator)
        rest = (i for i in range(end, len(lines)) if not _FILLER.fullmatch(lines[i].strip()))
        below = _split(lines, next(rest, index), separator)[0]
        if separator == " " and len(below) != len(header):
            continue  # Prose has spaces too.
        header = [name.strip() for name in header]
        found = find(header)
        complete = all(name in found for name in required)
        score = (complete, len(below) == len(header) > 1, len(found), len(header))
        if score > best_score and (complete or separator != " "):
            if complete and len(below) > len(header) and not any(below[len(header) :]):
                header += below[len(header) :]  # Every row ends in a separator.
            best = Layout(separator, header, end, len("".join(lines[:end]).encode()))
            best_score = score
    return best


def _split(lines: list[str], index: int, separator: str) -> tuple[list[str], int]:
    """The fields of the row that begins at a line, and the index of the line after it."""
    reader = csv.reader(lines[index:], delimiter=separator)
    try:
        return next(reader, []), index + reader.line_num
    except csv.Error:  # A field that runs on and on.
        return [], index + 1


def read_chunks(
    path: File, layout: Layout, found: Mapping[str, int], prose: Collection[str] = ()
) -> Iterator[dict[str, Column]]:
    """Reads the columns at the positions `found` as text, without the blanks around values.

    Only those named in `prose` may hold line breaks.
    """
    if layout.num_bytes > streams.HEAD_BYTES - 8:
        raise UserError(
            f"The header of {path} is longer than the limit of {streams.HEAD_BYTES // 2**20} MiB. "
            "Leave out unused columns, or give a row for each day."
        )
    read = functools.partial(_columns, layout, found, prose)
    return _threads.lazily(read, _chunks(path, layout), _THREADS)


class _Chunk(NamedTuple):
    """Whole rows of a file. `above` counts the lines before them."""

    path: File
    number: int
    above: int
    num_lines: int
    text: bytes


def _chunks(path: File, layout: Layout) -> Iterator[_Chunk]:
    """The text below the header, in at least one chunk."""
    blocks, number, above = streams.text_blocks(path, streams.ANY_SIZE), 0, layout.num_lines
    held = [next(blocks)[layout.num_bytes :]]
    size = len(held[0])
    for block in blocks:
        held.append(block)
        streams.check_bytes(size := size + len(block), f"A line of {path}")
        if size >= CHUNK_BYTES and b"\n" in block:
            end = _last_row_end(text := b"".join(held), layout.separator)
            held, size, count = [text[end:]], len(text) - end, _count(text := text[:end], "\n")
            yield _Chunk(path, number, above, count, text)
            number, above = number + 1, above + count
    text = b"".join(held)
    yield _Chunk(path, number, above, _count(text, "\n") + (text[-1:] not in b"\n"), text)


def _count(text: bytes, character: str) -> int:
    """Quicker than `bytes.count`, and other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def _last_row_end(text: bytes, separator: str) -> int:
    """After the last line that ends outside quotes. If none is near, quotes enclose nothing."""
    if b'"' in text:  # One opens a value only at its beginning.
        inner = rf"[^{re.escape(separator)}\n]"
        rows = rf'(?:(?:[^"\n]++|(?<!{inner})"(?:[^"]++|"")*+"|(?<={inner})")*+\n)*+'
        if (found := re.match(rows.encode(), text)) and found.end() > len(text) - _MAX_ROW_BYTES:
            return found.end()
    return text.rfind(b"\n") + 1


def _columns(
    layout: Layout, found: Mapping[str, int], prose: Collection[str], chunk: _Chunk
) -> dict[str, Column]:
    path, number, quoted = chunk.path, chunk.number, b'"' in chunk.text
    table, layout = _read_table(chunk, layout, found.values(), quoted=quoted)

    def where(row: int) -> str:
        again = next(itertools.islice(_chunks(path, layout), number, None))
        record = next(itertools.islice(_records(again, layout), row, None), None)
        return f"{path}, line {record[0]}" if record else f"{path}, row {row + 1}"

    columns = {}
    for name, position in found.items():
        text = table[str(position)]
        if quoted and arrow.contains_any(text, '"'):  # Arrow keeps quotes that follow a blank.
            text = pc.replace_substring_regex(text, r'^ "([^"]*)" *$', r"\1")
        column = columns[name] = Column(name, arrow.trimmed(text), where)
        if quoted and name not in prose and arrow.contains_any(column.values, "\n"):
            column.require(~column.matches(r"(?s).*\n.*"), _STRAY_QUOTE)
    return _without_headers(columns, [layout.header[position] for position in found.values()])


def _read_table(
    chunk: _Chunk, layout: Layout, positions: Collection[int], *, quoted: bool
) -> tuple[pa.Table, Layout]:
    """The columns as written, and the layout that they proved to have."""
    table = _parse(chunk.text, layout, positions)
    if quoted and (table is None or chunk.num_lines > len(table)):
        # If every line is a whole row, a quote in some text has swallowed those that follow it.
        bare = dataclasses.replace(layout, quoting=False)
        rows = _parse(chunk.text, bare, positions)
        if rows is not None and (table is None or _has_more_alike(rows, table)):
            if layout.separator != "\t" or any(arrow.matches(x, '".*').any() for x in rows.columns):
                raise _malformed(chunk, layout, swallowed=True)
            table, layout = rows, bare  # Dumps between tabs quote nothing.
    if table is None:
        raise _malformed(chunk, layout)
    return table, layout


def _has_more_alike(rows: pa.Table, table: pa.Table) -> bool:
    """Whether there are more `rows`, with digits wherever the table has, as prose would not."""
    digits = [[arrow.matches(x, r"|.*\d.*").all() for x in y.columns] for y in (rows, table)]
    return len(rows) > len(table) and all(
        more or not own for more, own in zip(*digits, strict=True)
    )


def _parse(text: bytes, layout: Layout, positions: Collection[int]) -> pa.Table | None:
    """The rows of a chunk, or None if one is malformed."""
    ended: list[bool] = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        if row.text == layout.end_mark:
            ended.append(True)
            return "skip"
        return "skip" if _FILLER.fullmatch(row.text.strip()) else "error"

    types = {str(position): pa.string() for position in positions}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text + f"\n{layout.end_mark}\n".encode()),
            arrow_csv.ReadOptions(
                column_names=[str(i) for i in range(len(layout.header))],
                block_size=_MAX_ROW_BYTES,
                use_threads=False,  # Its threads can outlive an error and call `judge` at exit.
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                quote_char='"' if layout.quoting else False,
                newlines_in_values=True,
                invalid_row_handler=judge,
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        return None
    return table if ended else None


def _without_headers(columns: dict[str, Column], names: list[str]) -> dict[str, Column]:
    """Drops a rule under the header, and the header itself where files were joined."""
    if len(columns) < 2:
        return columns
    texts = [column.values for column in columns.values()]
    again = np.array(pc.ends_with(texts[0], names[0]))  # A quick first look.
    for text, name in zip(texts, names, strict=True):
        if again.any():  # A joined file may bring its byte-order mark along.
            again &= arrow.find(text, pa.array([name, f"\ufeff{name}"])) >= 0
    if all(arrow.matches(text[:1], _RULE).all() for text in texts):
        again[:1] = True
    return {name: column.filter(~again) for name, column in columns.items()}


def _records(chunk: _Chunk, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yields rows with their line numbers. Slow, so only for messages."""
    reader = csv.reader(
        io.StringIO(chunk.text.decode(), newline=""),
        delimiter=layout.separator,
        quotechar='"' if layout.quoting else None,
    )
    line = chunk.above + 1
    try:
        for fields in reader:
            row = layout.separator.join(fields).strip()
            if len(fields) == len(layout.header) or not _FILLER.fullmatch(row):
                yield line, fields
            line = chunk.above + reader.line_num + 1
    except csv.Error:  # A field that runs on and on.
        yield line, []


def _malformed(chunk: _Chunk, layout: Layout, *, swallowed: bool = False) -> UserError:
    path, line, fields, width = chunk.path, chunk.above, layout.header, len(layout.header)
    for line, fields in _records(chunk, layout):
        runs_on = any("\n" in field or "\r" in field for field in fields)
        if not fields or (runs_on and (swallowed or len(fields) != width)):
            break
        if len(fields) != width:
            return UserError(
                f"{path}, line {line}: {quote(layout.separator.join(fields))} has {len(fields)} "
                f"fields where the header has {width}. Mend or remove the line; "
                f"a value that contains {layout.separator!r} needs quotes."
            )
    if swallowed:
        return UserError(
            f'{path}, line {line}: a quote (") joins rows into one value. Remove it, or save the '
            "file with its text quoted."
        )
    too_long = f", or the row is over {_MAX_ROW_BYTES // 2**20} MiB long" if not fields else ""
    return UserError(f'{path}, line {line}: a quote (") is opened and not closed{too_long}.')
