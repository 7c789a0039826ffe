"""DeepCas's global_graph.txt: how strongly each user passes things to each other user."""

import dataclasses

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax.data.events import lines
from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import arrow, numbers, sources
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
    node, rest = lines.split_fields(file, ["user", "neighbours"])
    sizes, items = lines.split_words(rest, "neighbour")
    listed = np.flatnonzero(~items.matches("null"))
    if len(listed) == 0:
        raise UserError(f"{path} lists no edge. Name another data.global_graph, or none.")
    sources.check_num_rows(len(listed), path)
    items, line = items.take(listed), np.repeat(np.arange(len(sizes)), sizes)[listed]
    problem = "is not written as neighbour:weight."
    items.require(items.matches(".+:[^:]+"), problem)
    neighbours, weights = lines.split_pairs(items, ("neighbour", "weight"), problem)
    weight = numbers.parse_numbers(weights)
    weights.require(weight >= 0, "is negative.")

    users, (source, target) = arrow.encode(node.values, neighbours.values, sort=True)
    source = source[line]
    _, order = np.unique(source.astype(np.int64) * len(users) + target, return_index=True)
    is_new = np.bincount(order, minlength=len(line)) > 0
    items.require(is_new, "is listed for this user already. Keep one weight.")
    source, target = users.take(source[order]), users.take(target[order])
    return GlobalGraph(source=source, target=target, weight=weight[order])


def check_users(graph: GlobalGraph, users: pa.Array, path: str) -> None:
    """Refuses a graph that has no edge between any two of the events' users [users]."""
    if not ((arrow.find(graph.source, users) >= 0) & (arrow.find(graph.target, users) >= 0)).any():
        raise UserError(
            f"No edge of {path} joins two users of the events. Its first is from "
            f"{quote(graph.source[0].as_py())}; name users as the events do."
        )
