"""What the shared loop needs from a neural model."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np


class Batch(NamedTuple):
    """One device's share of a step.

    Attributes:
        inputs: Whatever the network reads, as a pytree of arrays.
        users: [max_nodes] embedding row of each node, NO_ROW for padding; None without embeddings.
        target: [slots] the label.
        mask: [slots], True where the slot holds a cascade.
    """

    inputs: Any
    users: Any
    target: Any
    mask: Any


NO_ROW = np.iinfo(np.int32).max  # Out of range, so that updates to it are dropped.


class Weights(NamedTuple):
    """A network's parameters, and its users' embeddings [rows, embedding_size] or None."""

    params: Any
    embedding: Any


class Examples(Protocol):
    """Cascades encoded for one network, on the host."""

    @property
    def sizes(self) -> np.ndarray:
        """[examples] nodes that each takes up in a batch."""

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]; every array gains the axes [...]."""


class Network(Hashable, Protocol):
    """Pure functions of a batch. Hashable, so that equal networks share compiled programs."""

    def outputs(self, params: Any, embedded: jax.Array | None, inputs: Any) -> jax.Array:
        """[slots, ...] given the nodes' embeddings [max_nodes, embedding_size]."""

    def losses(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """[slots] training loss."""
