"""OpenCitations: a row for each citation, with the citer's date and the citation's age.

The cited paper has no row. It began at `creation` less `timespan`, as its most exact row has it.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import logger
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.tabular import arrow, ids, tables, times, units
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.data.tabular.sources import Column

_NAMES = ("citing", "cited", "creation", "timespan")
_SPAN = r"^(?P<sign>-?)P(?:(?P<Y>\d{1,4})Y)?(?:(?P<M>\d{1,5})M)?(?:(?P<D>\d{1,6})D)?(?:T[0HMS.]*)?$"


def _read_span(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The whole months and the days of durations such as `P2Y9M`, each [rows]."""
    found = pc.extract_regex(pa.chunked_array(ids.as_text(column)).combine_chunks(), _SPAN)
    column.require(np.asarray(found.is_valid()), "is no duration such as P2Y9M5D.")
    years, months, days = (
        np.asarray(pc.ascii_lpad(found.field(x), 1, "0").cast(pa.int64())) for x in "YMD"
    )
    sign = np.where(arrow.is_filled(found.field("sign")), -1, 1)
    return sign * (12 * years + months), sign * days


def _read(parts: Sequence[Part]) -> Export:
    table = tables.read_table(parts, tables.Wanted({x: [x] for x in _NAMES}, _NAMES))
    dated = table.columns["creation"].filled & table.columns["timespan"].filled
    citing, cited, creation, timespan = (table.columns[x].filter(dated) for x in _NAMES)
    skipped = {"undated citations": np.count_nonzero(~dated)}
    if not dated.any():
        return Export(tables.Table({}, table.label), skipped)
    written = pc.replace_substring_regex(ids.as_text(creation), r"^(\d{4})$", r"\1-01")
    moment = times.parse_times(dataclasses.replace(creation, values=written), local=True).values
    day, (months, days) = (
        moment.astype("datetime64[s]").astype("datetime64[D]"),
        _read_span(timespan),
    )
    month = day.astype("datetime64[M]")
    began = (month - months.astype("m8[M]") + (day - month)).astype(np.float64) - days
    began *= units.DAY
    papers, paper = ids.read_ids(cited)
    exactness = sum(np.asarray(pc.binary_length(ids.as_text(x))) // 4 for x in (creation, timespan))
    order = np.lexsort([began, moment, -exactness, paper])
    first = order[np.searchsorted(paper[order], np.arange(len(papers)))]
    time = np.append(began[first], began[first][paper] + months * units.MONTH + days * units.DAY)

    def rows(roots: arrow.Values, events: arrow.Values) -> arrow.Values:
        return arrow.stacked([roots, events])

    def where(row: int) -> str:
        return cited.where(first[row] if row < len(papers) else row - len(papers))

    authors, within = rows(papers, ids.as_text(citing)), papers.take(paper)
    columns = {
        "cascade": rows(papers, within),
        "post": authors,
        "parent_post": rows(pa.nulls(len(papers)), within),
        "user": authors,
        "time": times.to_timestamps(time),
    }
    logger.warning("Papers that nobody cited are absent here, so forecasts for such run too high.")
    return Export(
        tables.Table({x: Column(x, y, where) for x, y in columns.items()}, table.label), skipped
    )


CITATIONS = Platform(
    name="OpenCitations",
    event="citation",
    meaning="a citation of a paper",
    shape="star",
    read=_read,
    signs=(",".join(_NAMES),),
    by_day=True,
)
