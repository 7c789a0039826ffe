"""Reading attributes: facts about each post that were known when it was made.

They come from the table of items, from the root's row of an event table, or from a platform's
reader. Each ends as numbers (float64, NaN where blank) or as categories (text, null where blank).
"""

import dataclasses
import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import logger, printable, quote, report_count
from cascade_jax.data.ragged import Named
from cascade_jax.data.scale.whole import ALONE, Whole
from cascade_jax.data.tabular import arrow, ids, inputs, numbers, tables
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

MAX_ATTRIBUTES = 2000
NUMBER, CATEGORY = "number", "category"
_PREFIX = "attribute "  # Keeps their columns apart from those with a role, such as `time`.
_FIELD = "data.attributes"
_COUNTED = (
    "(comment|retweet|repost|reblog|share|like|favou?rite|repl(y|ie)|quote|view|citation|citedby"
    "|upvote|crosspost|bookmark|impression)s?"
)
_TOTAL = re.compile(
    rf"(num|n|total|final)({_COUNTED}|size)|{_COUNTED}(count|total)|score|ups|points|descendants"
    "|upvoteratio|countsbyyear|likes|retweets|reposts|comments|citations|views"
)
_TRUE, _FALSE = "(?i)^(true|yes|wahr|vrai)$", "(?i)^(false|no|falsch|faux)$"
_MOSTLY = 0.95  # With this share of numbers, the other values of a column are taken for slips.

type Values = np.ndarray | pa.Array
type Columns = dict[str, tuple[Column, str]]  # Each attribute as it was read, with its kind.


@dataclasses.dataclass(frozen=True)
class Request:
    """The attributes to read.

    Attributes:
        kinds: By a column's name or a pattern of names: NUMBER, CATEGORY, or "" to tell by content.
        training: Whether each must be found. Otherwise they are a model's, and may be lacking.
        own: Whether to take those that a platform's reader offers, too.
    """

    kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    training: bool = True
    own: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `data.attributes`, as in `subreddit,title_*,zip:category`, or `none`."""
        if text.strip().lower() == "none":
            return cls(own=False)
        kinds = {}
        for entry in filter(None, map(str.strip, text.split(","))):
            name = entry.removesuffix(f":{CATEGORY}")
            kinds[name] = CATEGORY * (name != entry)
            _refuse_total(name)
        return cls(kinds)

    def expanded(self, header: Callable[[], Iterable[str]]) -> dict[str, str]:
        """The kinds, with each pattern replaced by the columns of a `header` that it matches."""
        found: dict[str, str] = {}
        for name, kind in self.kinds.items():
            names = [name]
            if self.training and "*" in name:
                names = sorted(x for x in header() if fnmatch.fnmatch(x.lower(), name.lower()))
            found |= dict.fromkeys(map(_refuse_total, names) if self.training else names, kind)
        if len(found) > MAX_ATTRIBUTES:
            raise UserError(
                f"{len(found):,} attributes are named; the limit is {MAX_ATTRIBUTES:,}."
            )
        return found

    def less(self, found: Iterable[str]) -> Self:
        """Without the names and patterns that have been `found`."""
        names = [x.lower() for x in found]
        left = {
            name: kind
            for name, kind in self.kinds.items()
            if name.lower() not in names and not fnmatch.filter(names, name.lower())
        }
        return dataclasses.replace(self, kinds=left)


def _is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(tables.plain(name.rpartition(".")[2])))


def gives_away(name: str) -> UserError:
    """The error for an attribute that is a total at collection."""
    return UserError(
        f"The attribute {quote(name)} is a total at collection, which gives the outcome away: "
        f"scores would look good, and forecasts would fail. Remove it from {_FIELD}."
    )


def _refuse_total(name: str) -> str:
    if _is_total(name):
        raise UserError(f"{gives_away(name)} If it was known at posting, rename its column.")
    return name


def beside(
    wanted: tables.Wanted, request: Request, source: inputs.Source
) -> tuple[tables.Wanted, dict[str, str]]:
    """The `wanted` columns with the attributes, and the kinds of those by name."""

    def header() -> list[str]:
        sheets = (*tables.choose(tables.sheets(x, wanted), wanted) for x in inputs.parts(source))
        return [*sheet.header for sheet in sheets]

    kinds = request.expanded(header)
    names = {_PREFIX + name: [name] for name in kinds}
    return dataclasses.replace(wanted, names={**wanted.names, **names}, prose=list(names)), kinds


def read_table(
    source: inputs.Source, wanted: tables.Wanted, request: Request, label: str = "The table"
) -> tuple[tables.Table, Columns]:
    """Reads the `wanted` columns and, apart from them, the attributes that are there."""
    both, kinds = beside(wanted, request, source)
    table = tables.read_table(source, both, label)
    columns = {x: table.columns.pop(_PREFIX + x) for x in kinds if _PREFIX + x in table.columns}
    return table, {x: (dataclasses.replace(y, name=x), kinds[x]) for x, y in columns.items()}


def report_unused(table: tables.Table, request: Request) -> None:
    """In training, names the columns that might have been attributes."""
    spare = [printable(x) for x in table.wanted.unused(table.header) if x and not _is_total(x)]
    if spare and request.training and request.own:
        listed = ", ".join(spare[:12]) + (f" and {len(spare) - 12:,} more" * (len(spare) > 12))
        logger.info(
            f"Columns left unused: {listed}. Those that were known at posting can improve the "
            f"forecasts: name them as in --config.{_FIELD}={spare[0]}, or in fit's attributes."
        )


def typed(column: Column, kind: str, comma_locale: bool, whole: Whole) -> Values:
    """[rows] numbers or categories. Booleans are numbers."""
    values = column.values
    if pa.types.is_nested(values.type):
        raise UserError(f"The attribute {column.name} holds {values.type}, not single values.")
    if kind != CATEGORY and not (arrow.is_text(values) or pa.types.is_temporal(values.type)):
        number = np.asarray(values.cast(pa.float64(), safe=False))
        return np.where(np.isfinite(number), number, np.nan)
    column = dataclasses.replace(column, values=ids.as_text(column) if kind else values.cast("str"))
    column = column.without(column.matches(f"{numbers.UNKNOWN}|(?i:-?inf)") | ~column.filled)
    text = column.values
    for word, digit in ((_TRUE, "1"), (_FALSE, "0")):
        text = pc.replace_substring_regex(text, word, digit)
    counts = _MOSTLY * column.filled.sum(), arrow.matches(text, numbers.LOOKS_NUMERIC).sum()
    if kind == NUMBER or not (kind or whole.exceeds(f"{column.name} is a category", *counts)):
        advice = "" if kind else f" If it is a category, name it as {column.name}:{CATEGORY}."
        column, problem = dataclasses.replace(column, values=text), f"is not a number.{advice}"
        return numbers.parse_numbers(column, comma_locale=comma_locale, problem=problem)
    plain = pc.replace_substring_regex(column.values, r"^(\d+)\.0$", r"\1")  # As pandas saves 12.
    return pa.chunked_array(plain).combine_chunks()


def _codes(values: Values) -> np.ndarray:
    """[values] floats that are equal and sort as the values do; NaN where blank."""
    if isinstance(values, np.ndarray):
        return values
    code = arrow.encode(values, sort=True)[1][0]
    return np.where(code < 0, np.nan, code)


def _pick(values: Values, owner: np.ndarray, count: int) -> Values:
    """[count] for each owner, the least of its values [rows]; blank if it has none."""
    order, row = np.argsort(_codes(values))[::-1], np.full(count, -1)
    row[owner[order]] = order
    if isinstance(values, np.ndarray):
        return np.append(values, np.nan)[row]
    return values.take(pa.array(row, mask=row < 0))


def from_items(
    items: inputs.Source,
    wanted: tables.Wanted,
    request: Request,
    names: pa.Array,
    key: str = "cascade",
    whole: Whole = ALONE,
) -> dict[str, Values]:
    """[cascades] each, for the cascades or items whose `key` column has these `names`."""
    table, columns = read_table(items, wanted, request, "The table of items")
    report_unused(table, request)
    cascade, found = arrow.find(ids.as_text(table.columns[key]), names), {}
    rows = np.flatnonzero(cascade >= 0)
    if not columns:
        return {}
    if not whole.any("items are listed", len(rows)):
        raise UserError(
            f"{table.label} lists none of the {key}s, such as {quote(names[0].as_py())}. Name "
            "them there as the other table does."
        )
    report_count(
        f"{key.title()}s that the table of attributes lacks",
        len(names) - len(np.unique(cascade[rows])),
    )
    for name, (column, kind) in columns.items():
        values = typed(column := column.take(rows), kind, table.comma_locale, whole)
        known = ~np.isnan(code := _codes(values))
        blank = np.full(len(names), np.nan)
        ids.one_each(column.filter(known), cascade[rows][known], code[known], blank, key)
        found[name] = _pick(values, cascade[rows], len(names))
    return found


def from_roots(
    columns: Columns,
    comma_locale: bool,
    cascade: np.ndarray,
    time: np.ndarray,
    has_parent: np.ndarray,
    whole: Whole,
) -> dict[str, Values]:
    """[cascades] each, from the earliest row, where those without a parent come first.

    `cascade`, `time` and `has_parent` are [rows] of the table.
    """
    rows, count = np.arange(len(time)), int(cascade.max()) + 1
    for key in (has_parent.astype(np.float64), time):
        least = np.full(count, np.inf)
        np.minimum.at(least, cascade[rows], key[rows])
        rows = rows[key[rows] == least[cascade[rows]]]
    return {
        name: _pick(typed(x.take(rows), kind, comma_locale, whole), cascade[rows], count)
        for name, (x, kind) in columns.items()
    }


def from_platform(offered: Named, request: Request) -> dict[str, Values]:
    """Those of a reader's attributes [cascades] that are wanted."""
    found = {}
    for name, values in offered.items():
        if request.own or name in request.kinds:
            kind = request.kinds.get(name) or (CATEGORY if arrow.is_text(values) else NUMBER)
            found[name] = typed(Column(name, values, str), kind, False, ALONE)
    return found


def check_found(request: Request, found: Named) -> None:
    """Training needs all that was named. A forecast is made without those that are lacking."""
    if not (lacking := ", ".join(map(printable, request.less(found).kinds))):
        return
    if request.training:
        raise UserError(
            f"There is no column for the attributes {lacking}. Give a table that has them "
            f"as --items (data.items in a config), or remove them from {_FIELD}."
        )
    logger.warning(
        f"Warning: the model learnt from attributes that this input lacks, so its forecasts will "
        f"be worse: {lacking}. Give them in --items, or in the root's row."
    )
