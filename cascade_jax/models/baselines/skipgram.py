"""Skip-gram with negative sampling (Mikolov et al., 2013), which starts DeepCas's embeddings."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.models.baselines.walks import PAD
from cascade_jax.training.precision import in_float32

_EPOCHS = 5
_CONTEXT = 10  # Nodes to either side.
_NEGATIVES = 5
_RATE = 0.025  # Falls to 0 over the epochs.
_BATCH = 512
_STEPS_PER_CALL = 64
_MOST_UPDATES = 50  # A row that a batch holds more often takes shorter steps, or it would diverge.


@functools.partial(jax.jit, donate_argnums=0)
@in_float32
def _descend(tables: Any, damping: jax.Array, rows: jax.Array, rates: jax.Array) -> Any:
    """Takes steps of SGD on `rows` [steps, 3, batch]: centres, their contexts, and noise."""

    def loss(centre: jax.Array, context: jax.Array, noise: jax.Array) -> jax.Array:
        # Groups of pairs share their noise rows, so that a pair costs one such row and not five.
        groups = (-1, 16, centre.shape[1])
        against = jnp.einsum("gcd,gnd->gcn", centre.reshape(groups), noise.reshape(groups))
        towards = (centre * context).sum(axis=1)
        return jax.nn.softplus(-towards).sum() + jax.nn.softplus(against).sum() * _NEGATIVES / 16

    def step(tables: Any, batch: Any) -> tuple[Any, None]:
        (centres, contexts), (rows, rate) = tables, batch
        vectors = centres[rows[0]], contexts[rows[1]], contexts[rows[2]]
        moves = -rate * damping[rows][..., None] * jnp.stack(jax.grad(loss, (0, 1, 2))(*vectors))
        return (centres.at[rows[0]].add(moves[0]), contexts.at[rows[1:]].add(moves[1:])), None

    return jax.lax.scan(step, tables, (rows, rates))[0]


def embed_walks(walks: np.ndarray, embedding: np.ndarray, seed: int) -> np.ndarray:
    """Replaces the rows of `embedding` [rows, size] that `walks` [walks, length] visit.

    Short walks end in PAD.
    """
    random, (count, size) = np.random.default_rng([seed, 5]), embedding.shape
    lengths = (walks != PAD).sum(axis=1)
    parts = [np.zeros((0, 2), np.int32)]
    for one, other in itertools.permutations(range(lengths.max()), 2):
        if abs(one - other) <= _CONTEXT:
            parts.append(walks[np.flatnonzero(lengths > max(one, other))[:, None], [one, other]])
    pairs = np.concatenate(parts, dtype=np.int32)
    visits = np.bincount(walks[walks != PAD], minlength=count)
    noise = visits**0.75 / (visits**0.75).sum()
    frequency = np.bincount(pairs[:, 0], minlength=count) / max(len(pairs), 1) + noise * _NEGATIVES
    damping = jnp.asarray(1 / np.maximum(frequency * _BATCH / _MOST_UPDATES, 1), jnp.float32)

    start = (random.random((count, size), np.float32) - 0.5) / size
    tables = jnp.asarray(start), jnp.zeros((count, size))
    steps = -(-len(pairs) // _BATCH)
    for epoch in range(_EPOCHS if steps else 0):
        padded = steps + -steps % _STEPS_PER_CALL
        order = np.resize(random.permutation(len(pairs)), padded * _BATCH)
        drawn = np.repeat(np.arange(count, dtype=np.int32), random.multinomial(len(order), noise))
        rows = np.column_stack([pairs[order], random.permutation(drawn)])
        rows = rows.reshape(-1, _STEPS_PER_CALL, _BATCH, 3).swapaxes(2, 3)
        step = np.arange(padded).reshape(-1, _STEPS_PER_CALL)
        rates = np.where(step < steps, _RATE * (1 - (epoch + step / steps) / _EPOCHS), 0)
        for call in zip(rows, rates.astype(np.float32), strict=True):
            tables = _descend(tables, damping, *call)
    return np.where(visits[:, None] > 0, np.asarray(tables[0]), embedding)
