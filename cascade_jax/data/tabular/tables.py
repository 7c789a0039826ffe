"""Tables as people save them: finding the wanted columns in each part of an input."""

import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax.data.messages import IN_COLUMNS, counted, logger, quote
from cascade_jax.data.tabular import (
    dates,
    frames,
    inputs,
    json_records,
    separated,
    sources,
    streams,
)
from cascade_jax.data.tabular.inputs import Part, Source
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError


class MissingColumn(UserError):
    """No header names the required columns, so the file may be no table at all."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column  # By our name.


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns to read.

    Attributes:
        names: Our name for each, to the names it may have in the table, best first.
        required: Our names of those that must be there.
        advice: By our name, more to say when that column is missing.
        date_order: As in `Column`, like `utc_offset`.
        somewhere: Our names of those that must be in at least one of several files.
        prose: Our names of those that may hold line breaks.
    """

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)
    date_order: str | None = None
    utc_offset: str = ""
    somewhere: Sequence[str] = ()
    prose: Collection[str] = ()

    @classmethod
    def renaming(
        cls,
        usual: Mapping[str, Sequence[str]],
        renamed: Mapping[str, str],
        required: Sequence[str],
        advice: Mapping[str, str],
        *,
        strictly: bool,
    ) -> Wanted:
        """Columns under their `usual` names, or those that the user gave.

        A column that was given another role does not keep the role of its own name. Unless
        `strictly`, the usual name serves where the user's is absent.
        """
        taken = set(map(plain, renamed.values()))
        names = {ours: [x for x in xs if plain(x) not in taken] for ours, xs in usual.items()}
        for ours in renamed.keys() & names.keys():
            names[ours] = [renamed[ours], *([] if strictly else names[ours])]
        for ours in required:
            if not names[ours]:
                raise MissingColumn(
                    f"The column {ours!r} has another role in {IN_COLUMNS}, "
                    f"so add {ours}=NAME there.",
                    ours,
                )
        names = {ours: theirs for ours, theirs in names.items() if theirs}
        return cls(names, required, advice, **dates.spelling(renamed))

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Positions in the header by our name. Letter case and spacing do not matter."""
        exact = {name for theirs in self.names.values() for name in theirs}
        loose = [None if name in exact else plain(name) for name in header]
        found = {}
        for ours, theirs in self.names.items():
            positions = [header.index(name) for name in theirs if name in header]
            positions += [loose.index(plain(name)) for name in theirs if plain(name) in loose]
            if positions:
                found[ours] = positions[0]
        return found

    def unused(self, header: Sequence[str]) -> list[str]:
        """The names of the columns that are not wanted."""
        used = set(self.find(header).values())
        return [name for i, name in enumerate(header) if i not in used]

    def is_met(self, header: Sequence[str]) -> bool:
        return self.find(header).keys() >= set(self.required)

    def locate(self, header: Sequence[str], source: object) -> dict[str, int]:
        """Like `find`, but refuses a header that lacks a required column or repeats one."""
        found = self.find(header)
        for ours in self.required:
            if ours not in found:
                present = ", ".join(quote(name) for name in header) or "none"
                raise MissingColumn(
                    f"{source} has no column {self.names[ours][0]!r}. Its columns are: {present}. "
                    f"Name the right one with --columns {ours}=NAME (data.columns in a config)."
                    + (f" {self.advice[ours]}" if ours in self.advice else ""),
                    ours,
                )
        counts = collections.Counter(header)
        for position in found.values():
            if counts[header[position]] > 1:
                raise UserError(f"{source} has two columns {header[position]!r}. Rename one.")
        return found


@dataclasses.dataclass(frozen=True)
class Table:
    """The wanted columns that were found, by our names.

    Attributes:
        label: What to call the table at the start of a message.
        header: The names of all its columns.
        comma_locale: Whether it is separated by semicolons, as where 1.234 is above a thousand.
        filled: [rows of the source] False for rows in which every wanted column is empty.
    """

    columns: dict[str, Column]
    label: str
    header: Sequence[str] = ()
    comma_locale: bool = False
    source: Source = ()
    wanted: Wanted = Wanted({}, ())
    filled: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, bool))

    def __len__(self) -> int:
        return sources.num_rows(self.columns)

    def require_rows(self) -> None:
        if len(self) == 0:
            raise UserError(f"{self.label} has no rows.")

    def other_columns(self, test: Callable[[str], object]) -> Iterator[Column]:
        """Reads the columns that were not wanted and whose name passes a test, under that name.

        Each takes another pass over the file, and one that cannot be read is skipped.
        """
        for name in filter(test, self.wanted.unused(self.header)):
            names = {**self.wanted.names, "other": [name]}
            more = dataclasses.replace(
                self.wanted, names=names, prose=[*self.wanted.prose, "other"]
            )
            with contextlib.suppress(UserError, KeyError):
                table = read_table(self.source, more, self.label, keep_empty_rows=True)
                yield dataclasses.replace(table.columns["other"].filter(self.filled), name=name)

    def report_unused(self) -> None:
        """Names the columns, such as `user_id`, that may have been meant as ones that it lacks."""
        spare = {plain(name): name for name in self.wanted.unused(self.header)}
        for ours in (name for name in self.wanted.names if name not in self.columns):
            like = rf"{plain(ours).removesuffix('s')}s?(id|name|userid|count|time|date)"
            if name := next((spare[x] for x in spare if re.fullmatch(like, x)), None):
                advice = f"add {ours}={name} to {IN_COLUMNS}."
                if ours == "parent":
                    ours = "parent's user"
                    advice += f" If it holds posts, add post=NAME,parent_post={name}."
                logger.warning(
                    f"The column {quote(name)} is not used. If it is the {ours}, {advice}"
                )


@functools.lru_cache(4096)  # The search for the header asks again and again.
def plain(name: str) -> str:
    """A column's name without letter case and spacing."""
    return re.sub(r"[^\w%]+|_", "", name).casefold() or name


class Sheet(NamedTuple):
    """A table that has been looked at. `chunks` reads positions in the `header`, by our names."""

    label: str
    header: Sequence[str]
    chunks: Callable[[Mapping[str, int]], Iterable[dict[str, Column]]]
    num_rows: int = 0  # If that is known before reading.
    comma_locale: bool = False
    json: streams.File | None = None  # The file, if it is JSON.


def label_of(parts: Sequence[Part], label: str = "The table") -> str:
    """What to call an input at the start of a message."""
    if not parts or isinstance(parts[0], pa.Table) or hasattr(parts[0], "iloc"):
        return label
    others = f", with {counted(len(parts) - 1, 'more file')}," if len(parts) > 1 else ""
    return f"{parts[0]}{others}"


def sheets(part: Part, wanted: Wanted, label: str = "The table") -> list[Sheet]:
    """The tables that a part may hold: a workbook's sheets, JSON's lists, or else the one.

    A file's kind is told by its content. `wanted` shows which line of a text is its header.
    """
    if isinstance(part, inputs.Workbook):
        return [*sheets(x, wanted) for x in part.sheets]
    if hasattr(part, "sheet") and not hasattr(part, "iloc"):
        return [part.sheet()]
    if isinstance(part, pa.Table):
        return [Sheet(label, *frames.open_arrow(part))]
    if not isinstance(part, epath.Path | streams.Inner):
        return [Sheet(label, *frames.open_pandas(part))]
    if next(streams.blocks(part, streams.ANY_SIZE), b"").startswith(b"PAR1"):
        return [Sheet(str(part), *frames.open_parquet(part))]
    if json_records.is_json(head := next(streams.text_blocks(part, streams.ANY_SIZE), b"")):
        found = json_records.tables_in(json_records.sample(part))
        return [
            Sheet(str(part), list(x), functools.partial(_read_json, part, at, x, wanted), json=part)
            for at, x in found.items()
        ]
    layout = separated.find_layout(head.decode(errors="ignore"), wanted.find, wanted.required)
    read = functools.partial(separated.read_chunks, part, layout, prose=wanted.prose)
    return [Sheet(str(part), layout.header or [""], read, comma_locale=layout.separator == ";")]


def has(part: Part, wanted: Wanted) -> bool:
    """Whether one of a part's tables has the required columns."""
    return any(wanted.is_met(sheet.header) for sheet in sheets(part, wanted))


def _read_json(
    path: streams.File,
    within: json_records.Path,
    known: Mapping[str, json_records.Path],
    wanted: Wanted,
    found: Mapping[str, int],
) -> Iterator[dict[str, Column]]:
    """Also tries the wanted keys that the first records lack."""
    late = {x: tuple(y[0].split(".")) for x, y in wanted.names.items() if x not in found}
    paths = {name: list(known.values())[i] for name, i in found.items()}
    for columns in json_records.read_chunks(path, within, paths | late):
        yield {name: x for name, x in columns.items() if name in paths or x.filled.any()}


def choose(options: Sequence[Sheet], wanted: Wanted) -> list[Sheet]:
    """The tables to read: those with the required columns, else the likeliest; none if empty."""
    met = [x for x in options if x.header and wanted.is_met(x.header)]
    if met and met[0].json and met[0] is not options[0]:  # Lists, such as posts and comments.
        return met
    if len(met) > 1 and wanted.required:
        logger.warning(f"{met[0].label} is read, and no later sheet or inner list that is like it.")
    if met:
        return met[:1]
    best = max(options, key=lambda x: (len(wanted.find(x.header)), bool(x.header)), default=None)
    has_empty_list = best and best.json and not all(x.header for x in options)
    is_table = best and best.header and (wanted.find(best.header) or not has_empty_list)
    return [best] if best and is_table else []


def read_chunks(sheet: Sheet, wanted: Wanted) -> Iterator[dict[str, Column]]:
    """Reads the wanted columns, and refuses a table that lacks a required one."""
    found, header = wanted.find(sheet.header), dict.fromkeys(sheet.header)
    if not (sheet.json and found):  # JSON may have more keys than its first records show.
        wanted.locate(sheet.header, sheet.label)
    for columns in filter(None, sheet.chunks(found)):
        header |= dict.fromkeys(wanted.names[x][0] for x in columns.keys() - found)
        yield columns
    wanted.locate(list(header), sheet.label)


def read_table(
    source: Source, wanted: Wanted, label: str = "The table", *, keep_empty_rows: bool = False
) -> Table:
    """Reads all parts of an input as one table. `label` names one that is no file."""
    parts = inputs.parts(source)
    whole = dataclasses.replace(wanted, required=[*wanted.required, *wanted.somewhere])
    each = wanted if len(parts) > 1 else whole
    label, read, seen, count = label_of(parts, label), [], [], 0
    for sheet in (*choose(sheets(x, each, label), each) for x in parts):
        sources.check_num_rows(count + sheet.num_rows, label)
        chunks = []
        for chunk in read_chunks(sheet, each):
            sources.check_num_rows(count := count + sources.num_rows(chunk), label)
            chunks.append(chunk)
        read += [sources.stacked(chunks)] if chunks else []
        seen.append(sheet)
        del chunks
    header = list(dict.fromkeys([*x.header for x in seen]))
    if not seen:
        read = [{name: Column(name, pa.array([], pa.string()), str) for name in whole.required}]
    elif len(read) > 1:
        read = [_joined(read, seen, header, whole, label)]
    columns = read.pop() if read else {}
    filled = np.logical_or.reduce([x.filled for x in columns.values()])
    spelling = {"date_order": wanted.date_order, "utc_offset": wanted.utc_offset}
    for name, column in columns.items():
        sources.check_size(column, label)
        column = column if keep_empty_rows else column.filter(filled)
        columns[name] = dataclasses.replace(column, **spelling)  # type: ignore[arg-type]
    return Table(columns, label, header, any(x.comma_locale for x in seen), parts, wanted, filled)


def _joined(
    read: list[dict[str, Column]], seen: list[Sheet], header: list[str], wanted: Wanted, label: str
) -> dict[str, Column]:
    """The columns of several files, with a word about those that some of them lack."""
    try:
        columns = sources.stacked(read)
    except pa.ArrowException as error:
        raise UserError(f"{label} has columns that cannot be joined ({error}).") from None
    if not columns.keys() >= set(wanted.required):
        wanted.locate(header, label)
    for name in columns.keys() & wanted.names.keys():
        if lacking := [x.label for x, own in zip(seen, read, strict=False) if name not in own]:
            logger.info(f"{lacking[0]} has no {name}, as others have, so it is empty there.")
    return columns
