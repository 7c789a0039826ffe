"""DeepCas's random walks over observed cascades, and the global graph that weighs their edges."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import NO_PARENT, Events
from cascade_jax.data.events.global_graph import GlobalGraph
from cascade_jax.data.names import Names
from cascade_jax.data.ragged import ranges
from cascade_jax.models import vocabulary

BLOCKS = 10  # Of walks in the order drawn; the attention falls from each to the next.
PAD = -1
_SMOOTHING = 0.01


@dataclasses.dataclass(frozen=True)
class UserGraph:
    """Weighted edges between users.

    Attributes:
        users: [users] names, numbered from 1 as `vocabulary.embedding_rows` numbers them.
        edges: [edges] source * (users + 1) + target, ascending.
        weight: [edges].
    """

    users: Names
    edges: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(
        cls, users: pa.Array, source: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> Self:
        """Adds up the weights of repeated edges, and leaves out those of unknown users."""
        known = (source != vocabulary.UNKNOWN) & (target != vocabulary.UNKNOWN)
        keys = source[known].astype(np.int64) * (len(users) + 1) + target[known]
        edges, index = np.unique(keys, return_inverse=True)
        return cls(users, edges, np.bincount(index, weight[known], len(edges)))

    @classmethod
    def given(cls, graph: GlobalGraph) -> Self:
        """Numbers the users of a graph that was read."""
        names = pa.concat_arrays([graph.source, graph.target]).dictionary_encode()
        source, target = np.split(np.asarray(names.indices.fill_null(0)) + 1, 2)
        return cls.of(names.dictionary, source, target, graph.weight)

    @classmethod
    def counted(cls, events: Events) -> Self:
        """Weighs each edge by how often these cascades have it."""
        users = vocabulary.build_vocabulary(events, min_count=1)
        rows, is_child = vocabulary.embedding_rows(events, users), events.parent != NO_PARENT
        source, target = rows[events.parent_indices()][is_child], rows[is_child]
        return cls.of(users, source, target, np.ones(len(source)))

    def weights(self, events: Events, kind: str, *, counted: bool = False) -> np.ndarray:
        """[events] the weight of the edge into each event; a root's means nothing.

        Args:
            kind: "edge" for its global weight; "degree" or "global_degree" for its target's
                out-degree in the cascade or in this graph.
            counted: The graph was counted from these cascades. Each then leaves out its own edges,
                so that it is weighed as a new cascade would be.
        """
        parent, is_child = events.parent_indices(), events.parent != NO_PARENT
        if kind == "degree":
            return _SMOOTHING + np.bincount(parent[is_child], minlength=len(parent))
        rows, span = vocabulary.embedding_rows(events, self.users), len(self.users) + 1
        keys = rows[parent].astype(np.int64) * span + rows
        at = np.searchsorted(self.edges, keys)
        found = is_child & (np.append(self.edges, -1)[at] == keys)
        weight = np.where(found, np.append(self.weight, 0)[at], 0.0)
        degree = np.bincount(self.edges // span, minlength=span)[rows]
        if counted:  # Where paths are counted, a cascade can hold a user or an edge several times.
            cascade = events.row
            own = np.flatnonzero(found)
            _, first, edge, times = np.unique_all(cascade[own] * len(self.edges) + at[own])
            weight[own] -= times[edge]
            only_here = own[first][weight[own[first]] == 0]
            member = np.unique_inverse(cascade * span + rows).inverse_indices
            degree -= np.bincount(member[parent[only_here]], minlength=len(member))[member]
        return _SMOOTHING + (weight if kind == "edge" else degree)


class Walks(NamedTuple):
    """Each cascade's distinct walks, end to end.

    Attributes:
        sizes: [cascades] distinct walks.
        nodes: [walks, length] positions within the cascade, then PAD.
        counts: [walks, BLOCKS] how often each was drawn in each block.
    """

    sizes: np.ndarray
    nodes: np.ndarray
    counts: np.ndarray


def draw_walks(
    events: Events, weight: np.ndarray, *, count: int, length: int, seed: int
) -> np.ndarray:
    """[cascades, count, length] events that each walk visits, as indices into all, then PAD.

    All cascades use the same random numbers, so that one's walks do not depend on the others.

    Args:
        weight: [events] of the edge into each.
    """
    parent, is_child = events.parent_indices(), events.parent != NO_PARENT
    children = np.bincount(parent[is_child], minlength=len(parent))
    outflow = np.bincount(parent[is_child], weight[is_child], len(parent))
    strength = np.where(children > 0, outflow, _SMOOTHING)
    walks = np.full((len(events), count, length), PAD, np.int32)
    walks[..., 0] = _starts(events, strength, (children > 0) | ~is_child, count, seed)

    # Edges by source. Whole numbers keep the running total exact, whatever precedes a cascade.
    edges = np.flatnonzero(is_child)[np.argsort(parent[is_child], kind="stable")]
    chances = np.ceil(weight[edges] / outflow[parent[edges]] * 2**32).astype(np.int64)
    total, end = np.append(0, np.cumsum(chances)), np.cumsum(children)
    low, high = total[end - children], total[end]
    cascade, walk = np.indices(walks.shape[:2]).reshape(2, -1)
    for position, chance in enumerate(np.random.default_rng([seed, 4]).random((length - 1, count))):
        going = children[walks[cascade, walk, position]] > 0
        cascade, walk = cascade[going], walk[going]
        node = walks[cascade, walk, position]
        mark = low[node] + (chance[walk] * (high - low)[node]).astype(np.int64)
        walks[cascade, walk, position + 1] = edges[np.searchsorted(total, mark, side="right") - 1]
    return walks


def _starts(
    events: Events, strength: np.ndarray, is_inner: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """[cascades, count] one round over all nodes, then more over inner ones; no replacement."""
    sizes, inner = events.sizes, np.flatnonzero(is_inner)
    first_inner = np.searchsorted(inner, events.offsets)
    inners = np.diff(first_inner)
    entries = sizes + -(-np.maximum(count - sizes, 0) // inners) * inners
    cascade = np.repeat(np.arange(len(events)), entries)
    place = ranges(np.zeros_like(entries), entries)
    later, among = np.divmod(place - sizes[cascade], inners[cascade])
    turn = np.maximum(later + 1, 0)
    node = np.where(turn == 0, events.offsets[cascade] + place, inner[first_inner[cascade] + among])
    # Sorting exponential waiting times draws in proportion to their rates.
    wait = np.random.default_rng([seed, 3]).exponential(size=entries.max())[place] / strength[node]
    order = np.lexsort((wait, cascade * (count + 1) + turn))
    return node[order][place < count].reshape(-1, count)


def distinct_walks(
    events: Events, weight: np.ndarray, *, count: int, length: int, seed: int
) -> Walks:
    """`draw_walks` with its repeats merged. In a tree, a walk's two ends decide it."""
    walks = draw_walks(events, weight, count=count, length=length, seed=seed).reshape(-1, length)
    ends = walks[:, 0].astype(np.int64) * len(events.parent) + walks.max(axis=1)
    _, first, which = np.unique(ends, return_index=True, return_inverse=True)
    block = np.tile(np.arange(count) * BLOCKS // count, len(events))
    counts = np.bincount(which * BLOCKS + block, minlength=len(first) * BLOCKS)
    nodes = np.where(walks[first] == PAD, PAD, walks[first] - events.offsets[first // count, None])
    sizes = np.bincount(first // count, minlength=len(events))
    return Walks(sizes, nodes.astype(np.int32), counts.reshape(-1, BLOCKS).astype(np.uint8))
