"""From the cells of a daily table to series. Every repair is reported."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cascade_jax.data.daily import Items, Series
from cascade_jax.data.daily.cells import ITEM_COLUMNS, MAX_DAYS, Cells
from cascade_jax.data.messages import IN_COLUMNS, counted, logger, name_some, quote, report_count
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.data.tabular import arrow, ids, numbers, sources, times, units
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

# A saved index, or when the row was exported. Two copies of a row may differ in these.
_ABOUT_THE_COPY = re.compile(r"(?i)^(index)?$|^unnamed|export|fetch|scrap|updat|_at$|(^|[_ ])file")


def with_item_columns(items: Items, columns: Mapping[str, Column], row_item: np.ndarray) -> Items:
    """Fills in items from a table whose rows belong to `row_item` [rows], or to none where -1."""
    for name in (x for x in ITEM_COLUMNS if x in columns):
        column = numbers.without_unknown(columns[name]) if name == "start" else columns[name]
        if not (stated := column.filled & (row_item >= 0)).any():
            continue
        column, item = column.filter(stated), row_item[stated]
        if name != "start":
            texts, (new, old) = arrow.encode(ids.as_text(column), getattr(items, name))
            index = ids.one_each(column, item, new, np.where(old < 0, np.nan, old), "item")
            merged = texts.take(pa.array(index, pa.int64(), from_pandas=True)).fill_null("")
            items = dataclasses.replace(items, **{name: merged})
            continue
        read = times.parse_days(column)
        if unit := 1.0 if read.dated else units.of_unix_time(float(np.median(read.values))):
            uploaded = ids.one_each(column, item, read.values * unit, items.uploaded, "item")
            items = dataclasses.replace(items, uploaded=uploaded)
        else:
            logger.info("`start` holds numbers and not dates, so it is not used.")
    return items


def distinct(cells: Cells) -> np.ndarray:
    """The cells [kept] in order of item and day. A repeated day must repeat its counts too."""
    order = np.argsort(cells.item * np.int64(2**24) + cells.day, kind="stable")
    again = np.flatnonzero((np.diff(cells.item[order]) == 0) & (np.diff(cells.day[order]) == 0))
    if len(again) == 0:
        return order
    before, after = order[again], order[again + 1]
    _refuse_parts(cells, before, after)
    for kind, counts in cells.counts.items():
        differs = np.nan_to_num(counts[before], nan=-1) != np.nan_to_num(counts[after], nan=-1)
        if differs.any():
            first, second = before[differs][0], after[differs][0]
            raise cells.written.error(
                second,
                f"is repeated with other {kind} ({counts[second]:,.15g}, and {counts[first]:,.15g} "
                f"at {cells.written.where(first)}). "
                "Keep one row for each item and day, or add them if they are parts of it. If they "
                f"are readings of a counter, add total_views=NAME to {IN_COLUMNS}.",
            )
    logger.warning(
        f"Repeated days with the same counts, each counted once: {len(again):,} "
        f"(the first at {cells.written.where(after.min())})."
    )
    return np.delete(order, again + 1)


def _refuse_parts(cells: Cells, before: np.ndarray, after: np.ndarray) -> None:
    """Refuses cells [repeats] of one day that another column tells apart, such as a country."""
    for column in cells.table.other_columns(lambda name: not _ABOUT_THE_COPY.search(name)):
        try:
            _, (value,) = arrow.encode(ids.as_text(column))
        except UserError:  # It holds lists, say.
            continue
        differs = value[cells.row[before]] != value[cells.row[after]]
        if differs.any():
            raise cells.written.error(
                after[differs][0],
                f"is repeated with another {quote(column.name)}. If such rows are parts of a day, "
                "add them up. If they are copies, keep one, or remove that column.",
            )


def to_series(cells: Cells, items: Items, zeros: str = "") -> Series:
    """Lays out the cells by item. With dates, day 0 is the first row's, or else the upload's.

    Args:
        zeros: Which absent days had no views: none; with "zero", those up to an item's last row;
            with "zero to the end", those up to the table's last day.
    """
    kept = distinct(cells)
    upload = np.floor(items.uploaded / units.DAY)
    views = cells.counts["views"]
    if cells.dated:
        early = (cells.day < upload[cells.item]) & ~(views > 0)
        report_count("Days without views before the upload, left out", early.sum())
        kept = kept[~early[kept]]
    listed, kept = kept, kept[~np.isnan(views[kept])]
    if len(kept) == 0:
        raise UserError("The daily table states no views on any day.")
    item, day = cells.item[kept], cells.day[kept]
    first_number = 0 if not cells.dated and cells.day.min() == 0 else 1
    if cells.dated:
        origin = np.nan_to_num(upload, nan=cells.day.max() + 1)  # For an item with no days yet.
        origin[cells.item[listed[::-1]]] = cells.day[listed[::-1]]
        origin = np.where(upload < origin - 1, upload, origin)  # A day's slack for time zones.
        day = day - origin[item].astype(np.int64)
        if (late := day >= MAX_DAYS).any():
            raise cells.written.error(
                kept[late.argmax()],
                f"is over {MAX_DAYS:,} days after its item's first. Check both.",
            )
    else:
        origin, day = upload, day - first_number
    lengths = np.zeros(len(items), np.int64)
    lengths[item] = day + 1
    if zeros == "zero to the end" and cells.dated:
        lengths[item] = np.minimum(cells.day.max() + 1 - origin[item], MAX_DAYS)
    if lengths.sum() > sources.MAX_ROWS:
        raise UserError(
            f"The series span {lengths.sum():,} days in all; the limit is {sources.MAX_ROWS:,}. "
            f"The longest is {name_some(items.ids, np.array([lengths.argmax()]))}, with "
            f"{lengths.max():,}. Check its days, or divide the table by item."
        )
    offsets, laid = offsets_of(lengths), {}
    absent = np.full(offsets[-1], 0.0 if zeros else np.nan)
    if zeros and cells.dated:  # The table says nothing of the days before its own first.
        unseen = np.clip(cells.day.min() - origin, 0, lengths).astype(np.int64)
        absent[ranges(offsets[:-1], unseen)] = np.nan
    if zeros:
        report_count(
            "Absent days taken to have had no views", np.count_nonzero(absent == 0) - len(kept)
        )
    for kind, counts in cells.counts.items():
        if not np.isnan(counts[kept]).all():
            laid[kind] = absent.copy()
            laid[kind][offsets[item] + day] = counts[kept]
    return Series(
        items=items,
        offsets=offsets,
        views=laid["views"],
        shares=laid.get("shares"),
        first_date=origin,
        first_number=first_number,
        dated=cells.dated,
    )


def for_every_item(rows: np.ndarray, series: Series) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of one of a plan's `rows` and an item, as two columns [pairs]."""
    if len(rows) * len(series) > sources.MAX_ROWS:
        raise UserError(
            f"A plan for all may have {sources.MAX_ROWS:,} rows times items. Divide the input."
        )
    return np.tile(rows, len(series)), np.repeat(np.arange(len(series)), len(rows))


def place(series: Series, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finds another table's shares among the series; a table without ids is about every item.

    Returns:
        The item, the day from 0 and the shares, each [stated].
    """
    kept = distinct(cells)
    kept = kept[~np.isnan(cells.counts["shares"][kept])]
    if "item" in cells.table.columns:
        item = arrow.find(cells.ids, series.items.ids)[cells.item[kept]]
        kept, item = kept[item >= 0], item[item >= 0]
    else:
        kept, item = for_every_item(kept, series)
    origin = series.first_date[item] if cells.dated else np.full(len(item), series.first_number)
    if np.isnan(origin).any():
        raise cells.written.error(
            kept[np.isnan(origin).argmax()],
            "is a date, but its item's days are numbered. Number these too, or give each item's "
            "`start`.",
        )
    return item, cells.day[kept] - origin.astype(np.int64), cells.counts["shares"][kept]


def with_shares(series: Series, cells: Cells) -> Series:
    """Takes the shares from a table of their own."""
    item, day, counts = place(series, cells)
    inside = (day >= 0) & (day < series.sizes[item])
    shares = np.full(len(series.views), np.nan)
    shares[series.offsets[item[inside]] + day[inside]] = counts[inside]
    return dataclasses.replace(series, shares=shares)


def report(series: Series, *, advise: bool) -> None:
    """Says what was read and what is missing from it, and may `advise` on filling that in."""
    lengths = series.sizes
    streams = {"views": series.views, "shares": series.shares, "tweets": series.tweets}
    span = " to ".join(f"{x:,}" for x in np.unique([lengths.min(), lengths.max()]))
    logger.info(
        f"Read {counted(len(series), 'item')} of {span} days, with "
        f"{', '.join(name for name, x in streams.items() if x is not None)}."
    )
    gaps = {"Missing days": np.isnan(series.views)}
    if series.shares is not None:
        gaps["Days with views but blank shares"] = np.isnan(series.shares) & ~gaps["Missing days"]
    started = np.flatnonzero(lengths)
    for name, missing in gaps.items():
        if missing.any():
            rows = started[np.logical_or.reduceat(missing, series.offsets[started])]
            first = series.day_name(rows[0], missing.argmax() - series.offsets[rows[0]])
            logger.warning(
                f"{name}: {np.count_nonzero(missing):,}, in {name_some(series.items.ids, rows)} "
                f"(the first is {first}). None is filled in; write 0 where there were none."
            )
    if advise and gaps["Missing days"].any():
        logger.info(
            f"If the table leaves out days without views, add missing_days=zero to {IN_COLUMNS}."
        )
