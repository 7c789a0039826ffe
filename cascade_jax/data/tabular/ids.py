"""Columns of ids as text, and the damage that spreadsheets, pandas and SQL clients do to them."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import logger, quote
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import arrow, numbers
from cascade_jax.data.tabular.sources import EMPTY, Column
from cascade_jax.errors import UserError

TOTALS_PROBLEM = "looks like a row of totals. Remove it, or rename it if it is not."
_TOTALS = (
    r"((?i:(grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|total g[eé]n[eé]ral)|All|合计|总计):?"
)
_FORMULA_ERROR = r"#(NAME\?|NOM\?|REF!|VALUE!|DIV/0!)"
_ROUNDED = rf"{numbers.ROUNDED}|\d(\.\d+)?[eE]\+(1[5-9]|2\d)|\d\.\d+E1[6-9]"
_NAMES = "Na|Nan|Nat"  # People's, and no export's spelling of NA, NaN or NaT.
_NOBODY = "(?i:deleted|removed|unknown|unavailable|anonymous)(?i:[ _](user|account))?"
_PLACEHOLDER = rf"[\[<(]{_NOBODY}[\])>]"
_LOST_DIGITS = (
    "was taken for a number and has lost digits. Export the ids again as text, in pandas by "
    "reading them with dtype=str."
)


def as_text(column: Column) -> arrow.Values:
    """Ids of any type as text. Integers turn into floats where pandas meets a blank."""
    values = column.values
    if arrow.is_text(values):
        _refuse_damaged(column)
    elif pa.types.is_floating(values.type):
        number = np.asarray(values.cast(pa.float64()))
        column.require(numbers.is_exact(number, values.type), _LOST_DIGITS)
        blank = np.isnan(number)
        whole = (number % 1 == 0)[~blank].all()
        values = pa.array(np.nan_to_num(number).astype(np.int64) if whole else number, mask=blank)
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise UserError(f"The {column.name} column holds {values.type}, not ids.") from None


def _refuse_damaged(column: Column) -> None:
    """Different ids that were saved as the same would be merged, and links to them lost."""
    if not arrow.contains_any(column.values, "#+."):
        return
    if not column.matches(f"{_FORMULA_ERROR}|{_ROUNDED}").any():
        return
    column.require(
        ~column.matches(_FORMULA_ERROR),
        "is a spreadsheet's error, as when an id that begins with - or = is taken for a formula. "
        "Export the ids again as text.",
    )
    rounded = column.matches(_ROUNDED)
    numeric = column.matches(f"{numbers.LOOKS_NUMERIC}|{numbers.UNKNOWN}")
    if (rounded | numeric | ~column.filled).all():
        column.require(~rounded, _LOST_DIGITS)


def read_ids(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids [ids] in order of first appearance, and each row's [rows].

    A lone first or last row with a name like `Total` is refused.
    """
    ids, (code,) = arrow.encode(as_text(column))
    column.require(code >= 0, EMPTY)
    for row in (0, len(code) - 1) if len(ids) > 1 else ():
        if is_total(ids, code[row]) and np.count_nonzero(code == code[row]) == 1:
            raise column.error(row, TOTALS_PROBLEM)
    return ids, code


def is_total(ids: pa.Array, index: int) -> bool:
    """Whether one of the ids is what exports call their totals."""
    return bool(arrow.matches(ids[index : index + 1], _TOTALS)[0])


def is_placeholder(
    users: pa.Array, user: np.ndarray, cascade: np.ndarray, whole: Whole, role: str
) -> np.ndarray:
    """[users + 1] True for placeholders such as `[deleted]`, and for the index -1 of an empty cell.

    `NA` or `unknown` may be somebody's name, and is a placeholder if it acts twice in a cascade.
    The same holds for the `role` of posts. `user` and `cascade` [rows] are indices.
    """
    nobody = np.append(np.zeros(len(users), bool), True)
    doubtful = f"{numbers.UNKNOWN}|{_PLACEHOLDER}|{_NOBODY}|-1"
    worded = np.flatnonzero(pc.invert(pc.ascii_is_decimal(users)))  # Far quicker than a pattern.
    for code in worded[arrow.matches(users.take(worded), doubtful)]:
        name, acts = users[code : code + 1], cascade[user == code]
        repeats = len(np.unique(acts)) < len(acts) and not arrow.matches(name, _NAMES)[0]
        if arrow.matches(name, _PLACEHOLDER)[0] or whole.any(f"{role} {name[0]} is blank", repeats):
            nobody[code] = True
            logger.info(f"The id {quote(name[0].as_py())} is read as an empty cell.")
    return nobody


def one_each(
    column: Column, owner: np.ndarray, values: np.ndarray, known: np.ndarray, noun: str
) -> np.ndarray:
    """Fills the NaN in `known` [ids] from a column's `values` [rows], by their `owner` [rows].

    Values of one owner must agree; `noun` names an owner for the message.
    """
    found = known.copy()
    found[owner[::-1]] = values[::-1]
    found = np.where(np.isnan(known), found, known)
    column.require(found[owner] == values, f"differs from an earlier one for its {noun}.")
    return found


def without_null(columns: dict[str, Column], link: str, whole: Whole) -> dict[str, Column]:
    """Where no `link` is empty, finds the word that the export has for none, and empties it."""
    column = columns[link]
    if not (arrow.is_text(column.values) and whole.all(f"{link} is full", column.filled.all())):
        return columns
    marked = column.filter(column.matches(numbers.UNKNOWN))
    words, (code,) = arrow.encode(marked.filter(~marked.matches(_NAMES)).values)
    evidence = np.array(words.to_pylist(), object), np.bincount(code)
    if not (word := whole.decide(f"the word for no {link}", _commonest, *evidence)):
        return columns
    logger.info(f"No {link} is empty, so {quote(word)} is read as an empty cell.")
    return {
        name: x.without(arrow.find(x.values, pa.array([word])) == 0)
        if arrow.is_text(x.values)
        else x
        for name, x in columns.items()
    }


def _commonest(words: np.ndarray, counts: np.ndarray) -> str:
    return max(sorted(set(words)), key=lambda x: counts[words == x].sum(), default="")


def undo_floats(links: Column, own: arrow.Values) -> arrow.Values:
    """The `links` to ids like `own` as text. pandas saves 12 as 12.0 in a column with blanks."""
    text = as_text(links)
    for rows in (slice(1000), slice(None)):
        if not (arrow.matches(text[rows], r"-?\d+\.0") | ~arrow.is_filled(text[rows])).all():
            return text
    if not arrow.is_filled(text).any() or not arrow.matches(own, r"(-?\d+)?").all():
        return text
    number = numbers.parse_numbers(dataclasses.replace(links, values=text))
    links.require(numbers.is_exact(number, pa.float64()), _LOST_DIGITS)
    logger.info("Parents are written as decimals and their ids are not; reading 12.0 as 12.")
    return pc.replace_substring(text, ".0", "")
