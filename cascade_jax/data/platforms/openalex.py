"""OpenAlex's works, as JSON Lines, pages or CSV. Only the citers that are listed count."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cascade_jax.data.messages import logger, report_count
from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.platforms.records import Record, Rows, Value
from cascade_jax.data.tabular import arrow, ids, numbers
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.errors import UserError


class Entity(Record):
    id: str | None = None
    display_name: str | None = None


class Location(Record):
    source: Entity | None = None


class Work(Record):
    """Or a page of them."""

    id: str | None = None
    publication_date: Value = None
    referenced_works: list[str] | str | None = None
    cited_by_count: Value = None
    type: str | None = None
    language: str | None = None
    primary_location: Location | None = None
    primary_topic: Entity | None = None
    results: list[Work] | None = None


class Paper(Record):
    post: str
    time: Value
    references: list[str] | None
    total: Value  # Only to check the file against.
    attributes: dict[str, Any]


def _rows(record: Work) -> Rows:
    for work in [record] if record.results is None else record.results:
        if not (work.id and work.publication_date):
            yield "undated papers" if work.id else "errors"
            continue
        cited = work.referenced_works
        source, topic = (work.primary_location or Location()).source, work.primary_topic
        attributes = {
            "type": work.type,
            "lang": work.language,
            "source": source and source.id,
            "topic": topic and (topic.id or topic.display_name),
        }
        if isinstance(cited, str):  # Between bars, or as pandas saves a list.
            cited = [x.strip(" '\"[]") for x in cited.replace(",", "|").split("|")]
        cited = cited and list(set(cited) - {work.id})
        yield Paper(work.id, work.publication_date, cited, work.cited_by_count, attributes)


def _read(parts: Sequence[Part]) -> Export:
    export = records.Reader(Work, _rows)(parts)
    if len(export.table) == 0:
        return export
    columns = export.table.columns
    if not columns["references"].filled.any():
        raise UserError(
            f"{export.table.label} has no referenced_works, so it does not say who cites whom. "
            "Export the works again with that field."
        )
    works, (work,) = arrow.encode(columns["post"].values)
    first = np.unique(work, return_index=True)[1]
    once = {name: columns[name].take(first) for name in ("references", "total", "time")}
    found = np.count_nonzero(arrow.find(pc.list_flatten(once["references"].values), works) >= 0)
    total = np.nansum(numbers.parse_counts([once["total"]], False))
    if found < total / 2:
        logger.warning(
            f"Only citers in the input count. It holds {found:,} of the {total:,.0f} citations "
            "that cited_by_count gives."
        )
    new_year = pc.sum(pc.match_substring(ids.as_text(once["time"]), "-01-01")).as_py()
    report_count("Papers dated 1 January, which often stands for the year alone", new_year)
    return export


CITATIONS = Platform(
    name="OpenAlex",
    event="citation",
    meaning="a listed work that cites another",
    shape="citations",
    read=_read,
    signs=(
        "id,referenced_works",
        "id,publication_date,cited_by_count",
        "id,publication_date,publication_year,display_name",
        "meta.db_response_time_ms",
    ),
    asides=("meta,results",),
)
