"""Adam for the network, and row-sparse Adam for the users' embeddings.

The embedding table may have millions of rows, of which a batch reads a few hundred. So it is kept
apart from the other parameters, and its gradient is one row for each node, never a whole table.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cascade_jax.config import TrainConfig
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
        embedding: [rows, embedding_size], or None for a network without one.
        embedding_moments: Adam's first and second moment for it, each of the same shape.
    """

    step: Any
    params: Any
    average: Any
    moments: Any
    embedding: Any
    embedding_moments: Any

    def weights(self) -> Weights:
        """The weights to predict with."""
        return Weights(self.average, self.embedding)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    """The update rule. Its fields are those of `config.train`."""

    learning_rate: float
    embedding_learning_rate: float
    l1: float
    l2: float
    clip_norm: float
    embedding_optimizer: str
    average_decay: float

    @classmethod
    def from_config(cls, train: TrainConfig) -> Self:
        """Takes its fields from `config.train`."""
        return cls(**{field.name: getattr(train, field.name) for field in dataclasses.fields(cls)})

    @property
    def _adam(self) -> optax.GradientTransformation:
        # One flat vector makes one kernel, where each parameter would have had its own.
        return optax.flatten(optax.adam(self.learning_rate, b2=_SECOND_DECAY, eps=_EPSILON))

    def start(self, weights: Weights) -> State:
        """The state before the first step, on the host."""
        params, embedding = weights
        shapes = (jax.eval_shape(self._adam.init, params), (embedding, embedding))
        moments, for_rows = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return State(np.zeros((), np.int32), params, params, moments, embedding, for_rows)

    def update_params(self, state: State, gradients: Any) -> State:
        """Takes one step with the network's parameters."""
        gradients = jax.tree.map(self._regularised, gradients, state.params)
        updates, moments = self._adam.update(gradients, state.moments)
        params = optax.apply_updates(state.params, updates)
        # Early on, the average forgets faster, so that it soon leaves the initial weights.
        decay = jnp.minimum(self.average_decay, state.step / (state.step + 9))
        average = optax.incremental_update(params, state.average, 1 - decay)
        return state._replace(step=state.step + 1, params=params, average=average, moments=moments)

    def update_embedding(
        self, state: State, owners: jax.Array, users: jax.Array, gradients: jax.Array
    ) -> tuple[State, jax.Array]:
        """Takes one step with the embeddings.

        The sparse rule is `torch.optim.SparseAdam`: rows outside the batch stay as they are, so the
        cost does not depend on the vocabulary; nor are they penalised. The dense rule is ordinary
        Adam on every row.

        Args:
            owners: [rows] scratch space of any content.
            users: [nodes] rows in the batch, with repeats.
            gradients: [nodes, embedding_size].

        Returns:
            The new state, and the scratch space.
        """
        table, moments = state.embedding, state.embedding_moments
        if self.embedding_optimizer == "dense":
            summed = self._regularised(jax.ops.segment_sum(gradients, users, len(table)), table)
            change, moments = self._adam_rows(moments, summed, state.step, _EPSILON)
            return state._replace(embedding=table + change, embedding_moments=moments), owners
        # Nodes of one user all write to that user's entry, and whichever remains collects their
        # gradients. This finds the repeats without a sort.
        node = jnp.arange(len(users))
        owners = owners.at[users].set(node, mode="drop")
        owner = owners.at[users].get(mode="fill", fill_value=len(users))
        summed = jax.ops.segment_sum(gradients, owner, len(users))
        rows = jnp.where(owner == node, users, NO_ROW)  # Each user's row, once.
        summed = self._regularised(summed, table.at[rows].get(mode="fill", fill_value=0))
        # SparseAdam adds epsilon before correcting the second moment's bias.
        epsilon = _EPSILON / jnp.sqrt(1 - _SECOND_DECAY ** (state.step + 1))
        old = [moment.at[rows].get(mode="clip") for moment in moments]
        change, new = self._adam_rows(old, summed, state.step, epsilon)
        moments = jax.tree.map(lambda whole, x: whole.at[rows].set(x, mode="drop"), moments, new)
        table = table.at[rows].add(change, mode="drop")
        return state._replace(embedding=table, embedding_moments=moments), owners

    def _adam_rows(self, moments: Any, gradients: jax.Array, step: jax.Array, epsilon: Any) -> Any:
        """The change to some rows, and their two new moments; all [rows, embedding_size]."""
        direction, new = optax.scale_by_adam(b2=_SECOND_DECAY, eps=epsilon).update(
            gradients, optax.ScaleByAdamState(step, *moments)
        )
        return -(self.embedding_learning_rate or self.learning_rate) * direction, (new.mu, new.nu)

    def _regularised(self, gradient: jax.Array, value: jax.Array) -> jax.Array:
        """Adds the gradient of l1 |w| + l2 w² / 2 to one tensor's, and clips it by its own norm."""
        if self.l1 or self.l2:
            gradient = gradient + self.l1 * jnp.sign(value) + self.l2 * value
        if self.clip_norm:
            gradient *= self.clip_norm / jnp.maximum(optax.tree.norm(gradient), self.clip_norm)
        return gradient
