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
_SPAN = r"^P(?:(?P<Y>\d{1,4})Y)?(?:(?P<M>\d{1,5})M)?(?:(?P<D>\d{1,6})D)?(?:T[0HMS.]*)?$"


def _read_span(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The whole months and the days of durations such as `P2Y9M`, each [rows]."""
    found = pc.extract_regex(pa.chunked_array(ids.as_text(column)).combine_chunks(), _SPAN)
    column.require(np.asarray(found.is_valid()), "is no duration such as P2Y9M5D.")
    years, months, days = (
        np.asarray(pc.ascii_lpad(found.field(x), 1, "0").cast(pa.int64())) for x in "YMD"
    )
    return 12 * years + months, days


def _less(dates: Column, months: np.ndarray, days: np.ndarray) -> np.ndarray:
    """[rows] Unix seconds, so many months and days [rows] before the dates."""
    text = pc.replace_substring_regex(ids.as_text(dates), r"^(\d{4})(\.0)?$", r"\1-01")
    seconds = times.parse_times(dataclasses.replace(dates, values=text), local=True).values
    day = seconds.astype("M8[s]").astype("M8[D]")
    month = day.astype("M8[M]")
    return ((month - months.astype("m8[M]") + (day - month)).astype(np.float64) - days) * units.DAY


def _read(parts: Sequence[Part]) -> Export:
    table = tables.read_table(parts, tables.Wanted({x: [x] for x in _NAMES}, _NAMES))
    columns = table.columns
    is_early = arrow.matches(ids.as_text(columns["timespan"]), "-.*")
    kept = columns["timespan"].filled & ~is_early
    _, (paper,) = arrow.encode(ids.as_text(columns["cited"]))
    kept &= np.isin(paper, paper[kept & columns["creation"].filled])
    skipped = {
        "undated citations": np.sum(~(kept | is_early)),
        "citations dated before what they cite": is_early.sum(),
    }
    if not kept.any():
        return Export(tables.Table({}, table.label), skipped)
    citing, cited, creation, timespan = (columns[x].filter(kept) for x in _NAMES)
    (papers, paper), (months, days) = ids.read_ids(cited), _read_span(timespan)
    # The longer the two are as written, the more exact. Of equals, the youngest citation decides.
    written = [
        np.asarray(pc.binary_length(ids.as_text(x)).fill_null(0)) for x in (creation, timespan)
    ]
    order = np.lexsort([days, months, -(written[1] // 4), -written[0], paper])
    first = order[np.searchsorted(paper[order], np.arange(len(papers)))]
    began = _less(creation.take(first), months[first], days[first])
    time = np.append(began, began[paper] + months * units.MONTH + days * units.DAY)

    def where(row: int) -> str:
        return cited.where(first[row] if row < len(papers) else row - len(papers))

    authors, within = arrow.stacked([papers, ids.as_text(citing)]), papers.take(paper)
    posts = {
        "cascade": arrow.stacked([papers, within]),
        "post": authors,
        "parent_post": arrow.stacked([pa.nulls(len(papers)), within]),
        "user": authors,
        "time": times.to_timestamps(time),
    }
    logger.warning("Papers that nobody cited are absent here, so forecasts for such run too high.")
    return Export(
        tables.Table({x: Column(x, y, where) for x, y in posts.items()}, table.label), skipped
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
