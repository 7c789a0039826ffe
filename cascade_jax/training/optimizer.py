"""Adam for the network, and row-sparse Adam for the users' embeddings."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cascade_jax.config import TrainConfig
from cascade_jax.training.interface import NO_ROW, Weights

_PARTS = 4  # Divides every capacity.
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
        moments = jax.eval_shape(self._adam.init, params)
        return State(
            step=np.zeros((), np.int32),
            params=params,
            average=params,
            moments=jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments),
            embedding=embedding,
            embedding_moments=jax.tree.map(
                lambda leaf: np.zeros(leaf.shape, leaf.dtype), (embedding, embedding)
            ),
        )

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
        tables = (state.embedding, state.embedding_moments)
        if self.embedding_optimizer == "dense":
            summed = jax.ops.segment_sum(gradients, users, len(state.embedding))
            summed = self._regularised(summed, state.embedding)
            tables = self._adam_rows(tables, summed, state.step, _EPSILON)
            return state._replace(embedding=tables[0], embedding_moments=tables[1]), owners
        # Nodes of one user all write to that user's entry, and whichever remains collects their
        # gradients. This finds the repeats without a sort.
        node = jnp.arange(len(users))
        owners = owners.at[users].set(node, mode="drop")
        owner = jnp.where(users == NO_ROW, node, owners.at[users].get(mode="clip"))
        summed = jax.ops.segment_sum(gradients, owner, len(users))
        # SparseAdam adds epsilon before correcting the second moment's bias.
        epsilon = _EPSILON / jnp.sqrt(1 - _SECOND_DECAY ** (state.step + 1))
        # Rows are far apart in memory, and about half the nodes repeat one. So list the distinct
        # ones first, and update a part of the list at a time until none is left.
        distinct = (owner == node) & (users != NO_ROW)
        if self.l1 or self.l2 or self.clip_norm:
            values = jnp.where(distinct[:, None], state.embedding.at[users].get(mode="clip"), 0.0)
            summed = self._regularised(jnp.where(distinct[:, None], summed, 0.0), values)
        listed = jax.lax.sort(jnp.where(distinct, node, len(users)), is_stable=False)
        parts = listed.reshape(_PARTS, -1)

        def update_part(index: jax.Array, tables: Any) -> Any:
            rows = users.at[parts[index]].get(mode="fill", fill_value=NO_ROW)
            old = jax.tree.map(lambda table: table.at[rows].get(mode="clip"), tables)
            new = self._adam_rows(
                old, summed.at[parts[index]].get(mode="clip"), state.step, epsilon
            )
            return jax.tree.map(lambda table, x: table.at[rows].set(x, mode="drop"), tables, new)

        tables = jax.lax.fori_loop(0, -(-distinct.sum() // parts.shape[1]), update_part, tables)
        return state._replace(embedding=tables[0], embedding_moments=tables[1]), owners

    def _adam_rows(self, rows: Any, gradients: jax.Array, step: jax.Array, epsilon: Any) -> Any:
        values, (first, second) = rows
        direction, moments = optax.scale_by_adam(b2=_SECOND_DECAY, eps=epsilon).update(
            gradients, optax.ScaleByAdamState(step, first, second)
        )
        rate = self.embedding_learning_rate or self.learning_rate
        return values - rate * direction, (moments.mu, moments.nu)

    def _regularised(self, gradient: jax.Array, value: jax.Array) -> jax.Array:
        """Adds the gradient of l1 |w| + l2 w² / 2 to one tensor's, and clips it by its own norm."""
        if self.l1 or self.l2:
            gradient = gradient + self.l1 * jnp.sign(value) + self.l2 * value
        if self.clip_norm:
            gradient *= self.clip_norm / jnp.maximum(optax.tree.norm(gradient), self.clip_norm)
        return gradient
