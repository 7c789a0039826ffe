"""DeepCas's global_graph.txt: how strongly each user passes things to each other user."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data.events import lines
from cascade_jax.data.tabular import arrow, numbers, sources
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class GlobalGraph:
    """Distinct directed edges, sorted by source and then target.

    Attributes:
        source: [edges] text, named as the events' users are.
        target: [edges] text.
        weight: [edges] float64, never negative.
    """

    source: pa.Array
    target: pa.Array
    weight: np.ndarray


def read(path: epath.PathLike) -> GlobalGraph:
    """Reads a line for each user: the id, tabs, then `neighbour:weight` items or `null`."""
    file = sources.read_lines(epath.Path(path).expanduser())
    node, rest = lines.split_fields(file, ["user", "neighbours"], num_required=2)
    sizes, items = lines.split_words(rest, "neighbour")
    listed = np.flatnonzero(~arrow.matches(items.values, "null"))
    if len(listed) == 0:
        raise UserError(f"{path} lists no edge. Name another data.global_graph, or none.")
    sources.check_num_rows(len(listed), path)
    items, line = items.take(listed), np.repeat(np.arange(len(sizes)), sizes)[listed]
    items.require(arrow.matches(items.values, ".+:[^:]+"), "is not written as neighbour:weight.")
    _, halves = arrow.split(items.values, ":", max_splits=1, reverse=True)
    first = 2 * np.arange(len(line))
    weights = Column("weight", arrow.take(halves, first + 1), items.where)
    weight = numbers.parse_numbers(weights)
    weights.require(weight >= 0, "is negative.")

    users, (source, target) = arrow.encode(node.values, arrow.take(halves, first), sort=True)
    source = source[line]
    _, order = np.unique(source.astype(np.int64) * len(users) + target, return_index=True)
    is_new = np.zeros(len(line), bool)
    is_new[order] = True
    items.require(is_new, "is listed for this user already. Keep one weight.")
    return GlobalGraph(
        source=arrow.take(users, source[order]),
        target=arrow.take(users, target[order]),
        weight=weight[order],
    )


def check_users(graph: GlobalGraph, users: pa.Array, path: str) -> None:
    """Refuses a graph that has no edge between any two of the events' users [users]."""
    known = [arrow.to_numpy(pc.is_in(ends, users)) for ends in (graph.source, graph.target)]
    if not (known[0] & known[1]).any():
        raise UserError(
            f"No edge of {path} joins two users of the events. Its first is from "
            f"{sources.quote(graph.source[0].as_py())}; name users as the events do."
        )
