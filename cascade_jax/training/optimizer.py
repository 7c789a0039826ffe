"""Adam for the network, and row-sparse Adam for the users' embeddings."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from cascade_jax.training.interface import NO_ROW, Weights

_EPSILON = 1e-8
_SECOND_DECAY = 0.999


class State(NamedTuple):
    """Everything that a step changes. It has no device axis.

    Attributes:
        step: Updates made so far.
        params: The network's parameters.
        average: Their moving average, which is what gets validated and kept.
        moments: Adam's state for `params`.
        table: [rows, 3 * embedding_size] or None. A row holds a user's embedding and both its Adam
            moments, so that a step visits one place in memory for each user.
    """

    step: Any
    params: Any
    average: Any
    moments: Any
    table: Any

    def weights(self) -> Weights:
        """The weights to predict with."""
        table = self.table
        return Weights(self.average, None if table is None else table[:, : table.shape[1] // 3])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    """The update rule."""

    learning_rate: float
    embedding_learning_rate: float
    embedding_optimizer: str
    average_decay: float

    @classmethod
    def from_config(cls, train: ConfigDict) -> Self:
        """Takes its fields from `config.train`."""
        return cls(**{field.name: train[field.name] for field in dataclasses.fields(cls)})

    @property
    def _adam(self) -> optax.GradientTransformation:
        # One flat vector makes one kernel, where each parameter would have had its own.
        return optax.flatten(optax.adam(self.learning_rate, b2=_SECOND_DECAY, eps=_EPSILON))

    def start(self, weights: Weights) -> State:
        """The state before the first step, on the host."""
        params, embedding = weights
        moments = jax.eval_shape(self._adam.init, params)
        return State(
            step=np.zeros((), np.int32),
            params=params,
            average=params,
            moments=jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments),
            table=None
            if embedding is None
            else np.pad(embedding, [(0, 0), (0, 2 * embedding.shape[1])]),
        )

    def update_params(self, state: State, gradients: Any) -> State:
        """Takes one step with the network's parameters."""
        updates, moments = self._adam.update(gradients, state.moments)
        params = optax.apply_updates(state.params, updates)
        # Early on, the average forgets faster, so that it soon leaves the initial weights.
        decay = jnp.minimum(self.average_decay, state.step / (state.step + 9))
        average = optax.incremental_update(params, state.average, 1 - decay)
        return State(state.step + 1, params, average, moments, state.table)

    def update_table(
        self, state: State, owners: jax.Array, users: jax.Array, gradients: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Takes one step with the embeddings.

        The sparse rule is `torch.optim.SparseAdam`: rows outside the batch stay as they are, so the
        cost does not depend on the vocabulary. The dense rule is ordinary Adam on every row.

        Args:
            owners: [rows] scratch space of any content.
            users: [nodes] rows in the batch, with repeats.
            gradients: [nodes, embedding_size].

        Returns:
            The new table, and the scratch space.
        """
        table = state.table
        if self.embedding_optimizer == "dense":
            summed = jax.ops.segment_sum(gradients, users, len(table))
            return self._adam_rows(table, summed, state.step, _EPSILON), owners
        # Nodes of one user all write to that user's entry, and whichever remains collects their
        # gradients. This finds the repeats without a sort.
        node = jnp.arange(len(users))
        owners = owners.at[users].set(node, mode="drop")
        owner = jnp.where(users == NO_ROW, node, owners.at[users].get(mode="clip"))
        summed = jax.ops.segment_sum(gradients, owner, len(users))
        # SparseAdam adds epsilon before correcting the second moment's bias.
        epsilon = _EPSILON / jnp.sqrt(1 - _SECOND_DECAY ** (state.step + 1))
        rows = self._adam_rows(table.at[users].get(mode="clip"), summed, state.step, epsilon)
        return table.at[jnp.where(owner == node, users, NO_ROW)].set(rows, mode="drop"), owners

    def _adam_rows(
        self, rows: jax.Array, gradients: jax.Array, step: jax.Array, epsilon: Any
    ) -> jax.Array:
        values, first, second = jnp.split(rows, 3, axis=1)
        direction, moments = optax.scale_by_adam(b2=_SECOND_DECAY, eps=epsilon).update(
            gradients, optax.ScaleByAdamState(step, first, second)
        )
        values -= self.embedding_learning_rate * direction
        return jnp.concatenate([values, moments.mu, moments.nu], axis=1)
