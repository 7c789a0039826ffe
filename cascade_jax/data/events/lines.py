"""The line formats of DeepHawkes, CasCN and CasFlow: a cascade a line, fields between tabs.

Raw files list every event as a path from the root, such as `70/71/72:95`. Prepared files list only
the observed events, and give the growth as a label. docs/reference/formats.md has a line of each.
"""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data.events.counting import Rows
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import logger
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.data.tabular import arrow, inputs, numbers, sources, streams, times, units
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

_AGE = r":-?[\d.]+"
_KINDS = {
    "edges": r"([^\t]*\t){3}\d+\t[^\s:]+:[^\s:]+" + _AGE,  # cascade_train.txt
    "paths": r"[^\t]+\t[^\s:]+" + _AGE + r"(\s*$|\t([^\s:]+:|\d+\s*$))",  # shortestpath_train.txt
    "raw": r"([^\t]*\t){3}\d+(\t\S+" + _AGE + r"|\s*$)",
}
_SUMMARY = ("id", "root", "publication time", "count")  # How raw and cascade_* lines begin.


def read_head(path: epath.Path) -> str:
    """Enough of a file to tell its format."""
    return next(streams.text_blocks(path), b"").decode(errors="replace")


def kind_of(head: str) -> str | None:
    """Tells `raw`, `paths` or `edges` from a file's first lines; None for anything else."""
    lines = [line.strip() for line in head.splitlines()[:50] if ":" in line]
    hits = (kind for x in lines for kind in _KINDS if re.match(_KINDS[kind], x[:4096]))
    return next(hits, None)


def read_raw(path: epath.Path, unit: float | None) -> Recording:
    """Reads `id root publish_time count paths`. Ages are seconds, or days beside a date."""
    ids, root, published, count, paths = _read_cascades([path], [*_SUMMARY, "paths"], optional=1)
    sizes, events = split_words(paths, "path")
    # Some sets count the root's own path, some do not.
    if wrong := np.count_nonzero(np.abs(numbers.parse_numbers(count) - sizes) > 1):
        logger.warning(f"Lines whose count is not that of their paths, which decide: {wrong:,}.")
    _refuse_strange_roots(root, paths)
    start = times.parse_times(published)
    if unit is None and not start.dated:  # Or ages in days would be taken for seconds.
        times.check_plain_numbers(published, start.values, first_day=3000)  # Above any year.
    unit = unit or (units.DAY if start.dated else 1.0)
    return Recording(
        rows=_path_rows(ids, root.values, sizes, events, "/"),
        origin=start.values / unit if start.dated else start.values,
        unit_seconds=unit,
        dated=start.dated,
    )


def read_prepared(paths: Sequence[epath.Path], kind: str, unit: float | None) -> Recording:
    """Pools files that hold only the observed events and a label."""
    if kind == "edges":
        timed = [x for path in paths if (x := _companion(path, "cascade", "shortestpath"))]
        if len(timed) < len(paths):
            return _read_timed_edges(paths, unit)
        paths = timed
    labelled = [_companion(path, "shortestpath", "cascade") for path in paths]
    ids, rest = _read_cascades(paths, ["id", "paths"])
    sizes, events = split_words(rest, "path")
    last = np.cumsum(sizes) - 1
    label = dataclasses.replace(events.take(last), name="label")
    if not label.matches(".*:.*").all():  # CasFlow puts the label last.
        sizes, events = sizes - 1, events.take(np.delete(np.arange(len(events)), last))
        rest.require(sizes > 0, "lists no event.")
        growth, origin = _parse_growth(label), np.full(len(sizes), np.nan)
    elif all(labelled):
        (listed, *_), start, growth = _read_labels([path for path in labelled if path])
        line = arrow.find(ids.values, listed.values)
        ids.require(line >= 0, "has no line in the cascade_* file beside it.")
        growth, origin, unit = growth[line], start[line], unit or 1.0
    else:
        path = paths[labelled.index(None)]
        raise UserError(f"{path} has no labels. Put its cascade_* file in the same folder.")
    root = pc.replace_substring_regex(
        events.values.take(offsets_of(sizes)[:-1]), r",.*|:[^:,]*$", ""
    )
    rows = _path_rows(ids, root, sizes, events, ",")
    return Recording(rows=rows, origin=origin, unit_seconds=unit, growth=growth)


def _read_labels(paths: Sequence[epath.Path]) -> tuple[list[Column], np.ndarray, np.ndarray]:
    """The id, root and edges of each line of cascade_* files, its start, and its growth."""
    ids, root, published, _, edges, labels = _read_cascades(paths, [*_SUMMARY, "edges", "label"])
    sizes, labels = split_words(labels, "label")
    if (sizes > 1).any():
        logger.info("The lines have labels for several horizons; using the last.")
    growth = _parse_growth(labels.take(np.cumsum(sizes) - 1))
    return [ids, root, edges], times.parse_times(published).values, growth


def _read_timed_edges(paths: Sequence[epath.Path], unit: float | None) -> Recording:
    """CasCN writes `source:target:age`, where DeepHawkes and DeepCas have a weight."""
    (ids, root, edges), start, growth = _read_labels(paths)
    sizes, edges = split_words(edges, "edge")
    in_years = np.all((start > 1000) & (start < 3000))
    from_deepcas = in_years or root.matches(".* .*").any()
    if from_deepcas or edges.matches(".*:1").all():
        raise UserError(
            f"{paths[0]} has no event times. DeepHawkes keeps them in a shortestpath_* file, which "
            "must be in the same folder. DeepCas files have none and cannot be used."
        )
    rows = _path_rows(ids, root.values, sizes, edges, ":")
    return Recording(rows=rows, origin=start, unit_seconds=unit or 1.0, growth=growth)


def _companion(path: epath.Path, prefix: str, other: str) -> epath.Path | None:
    if not path.name.startswith(prefix):
        return None
    name = other + path.name.removeprefix(prefix).removesuffix(".gz")
    return inputs.first_existing([path.parent / name])


def _read_cascades(
    paths: Sequence[epath.Path], names: Sequence[str], *, optional: int = 0
) -> list[Column]:
    """The fields [cascades] of all the files' lines. The first is an id, which may not repeat."""
    files = [sources.read_lines(path) for path in paths]
    offsets = offsets_of(np.array([len(file) for file in files]))
    places = [file.where for file in files]

    def where(row: int) -> str:
        index = int(np.searchsorted(offsets, row, side="right")) - 1
        return places[index](row - offsets[index])

    lines = Column("line", pa.concat_arrays([file.values for file in files]), where)
    del files
    fields = split_fields(lines, names, optional=optional)
    _, (id_index,) = arrow.encode(fields[0].values)
    is_new = id_index == np.arange(len(lines))
    fields[0].require(is_new, "is that of an earlier line too. Keep one of them.")
    return fields


def split_fields(lines: Column, names: Sequence[str], *, optional: int = 0) -> list[Column]:
    """Splits lines at tabs. The last field takes the rest; the `optional` last may be null."""
    parts = pc.split_pattern(lines.values, "\t", max_splits=len(names) - 1)
    sizes = np.asarray(pc.list_value_length(parts))
    complete = sizes >= len(names) - optional
    lines.require(complete, f"does not have {', '.join(names)} between tabs.")
    fields = pc.ascii_trim_whitespace(pc.list_flatten(parts))
    first = offsets_of(sizes)[:-1]
    return [
        Column(name, fields.take(pa.array(first + i, mask=sizes <= i)), lines.where)
        for i, name in enumerate(names)
    ]


def split_pairs(
    column: Column, names: tuple[str, str], problem: str, *, at_blank: bool = False
) -> list[Column]:
    """Splits each value in two at its last colon, or first blank. Without one it has `problem`."""
    if at_blank:
        parts = pc.ascii_split_whitespace(column.values, max_splits=1)
    else:
        parts = pc.split_pattern(column.values, ":", max_splits=1, reverse=True)
    column.require(np.asarray(pc.list_value_length(parts)) == 2, problem)
    return [Column(x, pc.list_element(parts, i), column.where) for i, x in enumerate(names)]


def split_words(field: Column, name: str) -> tuple[np.ndarray, Column]:
    """Splits a field at blanks. Returns the counts [lines] and all the words."""
    parts = pc.ascii_split_whitespace(field.values)
    line = np.asarray(pc.list_parent_indices(parts), np.int32)
    words = Column(name, parts.flatten(), lambda row: field.where(line[row]))
    return np.bincount(line[words.filled], minlength=len(field)), words.filter(words.filled)


def _refuse_strange_roots(root: Column, paths: Column) -> None:
    """A root that is spelt otherwise in its paths would count as two participants."""
    opening = pc.replace_substring_regex(
        pc.utf8_slice_codeunits(paths.values, 0, 256), r"[/:].*", ""
    )
    for row in np.flatnonzero(pc.not_equal(opening, root.values).fill_null(False)).tolist():
        name = re.escape(root.values[row].as_py())
        if not re.search(rf"(^|\s){name}[/:]", paths.values[row].as_py()):
            raise root.error(row, "begins none of the line's paths. Spell it as they do.")


def _parse_growth(label: Column) -> np.ndarray:
    label.require(label.matches(r"\d{1,15}(\.0*)?"), "is not a count.")
    return numbers.parse_numbers(label).astype(np.int64)


def _path_rows(ids: Column, root: pa.Array, sizes: np.ndarray, paths: Column, joint: str) -> Rows:
    """Makes rows of paths such as `70/71/72:95`, and gives every root [cascades] a row at age 0.

    Args:
        sizes: [cascades] number of paths of each of the `ids`.
        paths: [sum(sizes)].
        joint: What stands between a path's users.
    """
    sources.check_size(paths, "The input")
    problem = "does not end in a colon and an age."
    route, written = split_pairs(paths, ("path", "age"), problem)
    age = numbers.parse_numbers(written)
    paths.require(~np.isnan(age), problem)
    steps = pc.split_pattern(route.values, joint)
    lengths = np.asarray(pc.list_value_length(steps))
    del route, written
    users, (root_user, step_user) = arrow.encode(root, steps.flatten(), sort=True)
    del steps
    arrow.release(len(step_user))

    cascade = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    bounds = offsets_of(lengths)
    user = step_user[bounds[1:] - 1]
    own = np.flatnonzero((user == root_user[cascade]) & (age == 0))
    own = own[np.unique(cascade[own], return_index=True)[1]]  # Any others are the root's reposts.
    reposts = np.delete(np.arange(len(user)), own)
    num_links = lengths[reposts] - 1
    link_row = np.repeat(np.arange(len(reposts), dtype=np.int32), num_links)
    link_user = step_user[ranges(bounds[reposts], num_links)]
    return Rows(
        ids=ids.values.cast(pa.string()),
        users=users,
        cascade=np.concatenate([cascade[reposts], np.arange(len(sizes), dtype=np.int32)]),
        user=np.concatenate([user[reposts], root_user]),
        time=np.concatenate([age[reposts], np.zeros(len(sizes))]),
        is_root=np.arange(len(reposts) + len(sizes)) >= len(reposts),
        link_row=link_row,
        link_user=link_user,
    )
