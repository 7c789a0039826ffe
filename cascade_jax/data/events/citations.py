"""Citation graphs as cascades: each paper is a root, and the papers that cite it take part."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data.events import lines
from cascade_jax.data.events.counting import Rows
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import report_count
from cascade_jax.data.tabular import arrow, sources, times
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

MAX_REFERENCES = 10_000  # Of one paper. Choosing its parents takes up to the square of this.


def read_citations(path: epath.Path, dates_path: epath.Path, unit: float | None) -> Recording:
    """Reads lines `citing cited` and lines `paper date`. A paper's earliest date counts."""
    citing, cited = _read_pairs(path, "citing", "cited")
    paper, date = _read_pairs(dates_path, "paper", "date")
    moments = times.parse_times(date)
    names = [paper.values, citing.values, cited.values]
    # One file may pad numbers with zeros and the other not. A first line may be a header.
    if all(arrow.matches(x[1:], r"\d+").all() for x in names):
        names = [pc.ascii_lpad(pc.ascii_ltrim(x, "0"), 1, "0") for x in names]
    _, (dated, source, target) = arrow.encode(*names, sort=True)
    undated = np.setdiff1d(np.append(source, target), dated)
    usable = ~(np.isin(source, undated) | np.isin(target, undated))
    if not usable.any():
        raise UserError(f"No citation in {path} has both its papers dated in {dates_path}.")
    report_count("Papers left out as undated", len(undated))
    report_count("Citations left out for want of a date", np.count_nonzero(~usable))
    return to_recording(paper.values, dated, moments, source[usable], target[usable], unit)


def to_recording(
    names: arrow.Values,
    paper: np.ndarray,
    moments: times.Times,
    citing: np.ndarray,
    cited: np.ndarray,
    unit: float | None = None,
) -> Recording:
    """Cascades in the order that their papers are listed. A paper's earliest date counts.

    Args:
        names: [listed] the papers' ids as written, like their numbers `paper` and their `moments`.
        citing: [citations] a number in `paper`, like `cited`.
    """
    papers, first_line, paper = np.unique(paper, return_index=True, return_inverse=True)
    time = np.full(len(papers), np.inf)
    np.minimum.at(time, paper, moments.values)
    citing, cited = (np.searchsorted(papers, x) for x in (citing, cited))
    listed = pa.chunked_array(names.take(first_line)).combine_chunks()
    rows, order = citation_rows(listed, time, citing, cited), np.argsort(first_line)
    return Recording(
        rows=dataclasses.replace(
            rows, ids=rows.ids.take(order), cascade=np.argsort(order)[rows.cascade]
        ),
        origin=np.zeros(len(papers)),
        unit_seconds=1.0 if moments.dated else unit,
        dated=moments.dated,
    )


def _read_pairs(path: epath.Path, left: str, right: str) -> list[Column]:
    file = sources.read_lines(path)
    file = file.filter(~np.asarray(pc.starts_with(file.values, "#")))
    sources.check_size(file, path)
    file = dataclasses.replace(file, values=file.values.cast(pa.string()))
    problem = f"is not of the form `{left} {right}`."
    return lines.split_pairs(file, (left, right), problem, at_blank=True)


def citation_rows(ids: pa.Array, time: np.ndarray, citing: np.ndarray, cited: np.ndarray) -> Rows:
    """Makes a cascade of every paper. A citer's parent is the latest earlier member it cites.

    Args:
        ids: [papers] text.
        time: [papers] float64.
        citing: [citations] index of a paper.
        cited: [citations] index of a paper.
    """
    by_time = np.argsort(time, kind="stable")
    rank = np.empty(len(time), np.int64)
    rank[by_time] = np.arange(len(time))
    pairs = np.sort(rank[citing] << 32 | rank[cited])
    citing, cited = by_time[pairs >> 32], by_time[pairs & 0xFFFFFFFF]

    references = np.bincount(citing, minlength=len(time))
    if references.max(initial=0) > MAX_REFERENCES:
        raise UserError(
            f"Paper {ids[int(references.argmax())]} cites {references.max():,} others; the limit "
            f"is {MAX_REFERENCES:,}. The citing paper belongs in the first column."
        )

    # A paper's references are adjacent and in time order. Each citation tries those that are
    # later than its own root, latest first, until it meets one that also cites the root.
    parent = cited.copy()
    earlier = np.bincount(citing, time[cited] < time[citing], len(time)).astype(np.int64)
    first_reference = np.searchsorted(pairs, rank << 32)
    trying = (first_reference + earlier - 1)[citing]
    active = np.arange(len(pairs))
    while (left := trying > active).any():
        active, trying = active[left], trying[left]
        wanted = pairs[trying] << 32 | pairs[active] & 0xFFFFFFFF
        hit = pairs[np.searchsorted(pairs[:-1], wanted)] == wanted
        hit[hit] = time[cited[trying[hit]]] > time[cited[active[hit]]]
        parent[active[hit]] = cited[trying[hit]]
        trying = np.where(hit, -1, trying - 1)

    papers = np.arange(len(time))
    user = np.concatenate([citing, papers])
    return Rows(
        ids=ids,
        users=ids,
        cascade=np.concatenate([cited, papers]),
        user=user,
        time=time[user],
        is_root=np.arange(len(user)) >= len(citing),
        link_row=np.arange(len(citing)),
        link_user=parent,
    )
