"""CasCN's Laplacian of a cascade, in a form that needs one row for all the leaves of a parent.

With M the tree's transition matrix (a self-loop on the root, and 1/m along a leaf's row),
P = 0.95 M + 0.05 / m, φ its stationary distribution and Δ = Φ^½ (I - P) Φ^-½, the Laplacian is
L = 2 Δ / λ_max - I. Sibling leaves have the same φ, the same input and, up to their order, the same
row of L. So their states are equal at every step, and one row with a count stands for them exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.ragged import offsets_of

_DAMPING = 0.95
_MATRIX_ENTRIES = 2**22  # Held at once while finding eigenvalues.


class Rows(NamedTuple):
    """Rows of Laplacians; each field is [..., rows]. Padding has a `count` of 0.

    Attributes:
        cascade: Tells apart the cascades that share a matrix.
        number: The row's position within its cascade.
        parent: The `number` of its parent; the root is its own.
        count: Nodes that it stands for.
        link: What its parent's row of P gives to each of them, beyond `spread`.
        spread: What its own row of P gives to every node.
        root_phi: √φ, up to a factor.
        gain: 2 / λ_max.
    """

    cascade: Any
    number: Any
    parent: Any
    count: Any
    link: Any
    spread: Any
    root_phi: Any
    gain: Any

    def transitions(self) -> Any:
        """[..., rows, rows] Φ^½ P Φ^-½, with each column summed over the nodes it stands for."""
        is_parent = self.number[..., :, None] == self.parent[..., None, :]
        chance = self.spread[..., :, None] + is_parent * self.link[..., None, :]
        together = self.cascade[..., :, None] == self.cascade[..., None, :]
        weight = self.root_phi[..., :, None] * (self.count / self.root_phi)[..., None, :]
        return together * chance * weight

    def laplacian(self) -> Any:
        """[rows, rows] L, for the rows of one matrix."""
        identity = np.eye(len(self.gain), dtype=np.float32)
        return self.gain[:, None] * (identity - self.transitions()) - identity


def laplacian_rows(events: Events) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Describes each cascade's Laplacian.

    Returns:
        Their rows end to end; `offsets` [cascades + 1] into those; and for [events], the `number`
        of the parent's row.
    """
    node, cascade, parent = np.arange(len(events.parent)), events.row, events.parent_indices()
    children = np.bincount(parent, minlength=len(node))
    link, is_root, is_leaf = _DAMPING / children[parent], parent == node, children == 0

    # Every node gets the same inflow from jumps. Call it 1, and φ follows down the tree.
    phi = np.where(is_root, 1 / (1 - link), 1.0)
    while not np.array_equal(phi, deeper := np.where(is_root, phi, 1 + link * phi[parent])):
        phi = deeper

    eldest_leaf = np.full(len(node), len(node))
    np.minimum.at(eldest_leaf, parent[is_leaf], node[is_leaf])
    kept, count = np.unique(np.where(is_leaf, eldest_leaf[parent], node), return_counts=True)
    offsets = offsets_of(np.bincount(cascade[kept], minlength=len(events)))
    number = np.zeros(len(node), np.int64)
    number[kept] = np.arange(len(kept)) - offsets[cascade[kept]]
    spread = np.where(is_leaf, 1.0, 1 - _DAMPING) / events.sizes[cascade]
    rows = Rows(
        cascade=cascade[kept],
        number=number[kept],
        parent=number[parent[kept]],
        count=count,
        link=link[kept],
        spread=spread[kept],
        root_phi=np.sqrt(phi[kept]),
        gain=np.ones(len(kept)),
    )
    # Merging leaves hides only eigenvalues of 1. A lone root has just 0, and L = -1 at any gain.
    sizes = np.diff(offsets)
    largest = np.where((sizes < events.sizes) | (sizes == 1), 1.0, 0.0)
    largest = np.maximum(largest, _largest_moduli(rows, offsets))
    return rows._replace(gain=2 / largest[rows.cascade]), offsets, number[parent]


def _largest_moduli(rows: Rows, offsets: np.ndarray) -> np.ndarray:
    """[cascades] the largest modulus among the eigenvalues of Δ, which is not symmetric."""
    sizes = np.diff(offsets)
    largest = np.zeros(len(sizes))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        for part in np.array_split(alike, 1 + len(alike) * size**2 // _MATRIX_ENTRIES):
            index = offsets[part, None] + np.arange(size)
            transitions = Rows(*(column[index] for column in rows)).transitions()
            largest[part] = np.abs(1 - np.linalg.eigvals(transitions)).max(axis=1)
    return largest
