"""What RNN-MAS learns from: any cut of a window, with any part of its promotion hidden."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cascade_jax.models.daily.rnn_mas.examples import Examples, Table
from cascade_jax.models.daily.rnn_mas.network import Network, own_size
from cascade_jax.training import batching
from cascade_jax.training.interface import NO_ROW, Batch
from cascade_jax.training.precision import in_float32

_EPOCH_EXAMPLES = (2048, 16384)  # The least and the most.
_EPOCH_TWEETS = 2**19
_FRESH_SHARE = 0.12  # Of examples, which see no views. What-if questions are of this kind.
_FRESH_WEIGHT = 0.3
_KNOWN = (0.08, 0.37, 0.55)  # Chances that a stream is absent, known so far, or known ahead.
_FALL_BACK = (0.1, 0.2)  # Chances of hiding the category and channel, and the channel alone.

_OWN_CUTS = (0.0, 0.4, 0.6, 0.8)  # Of its window, at which an item is asked about itself.
_OWN_ITEMS = 16
_OWN_STEPS = 12
_OWN_RATE = 0.004


def lesson(
    table: Table,
    network: Network,
    groups: np.ndarray | None,
    random: np.random.Generator,
    *,
    tweet_weight: float,
) -> Examples:
    """Draws an epoch. `groups` [rows, 2] are as in `Examples`."""
    windows = table.windows
    window, tweets = windows.window, max(windows.tweets.sizes.mean(), 1)
    count = int(min(np.clip(len(windows), *_EPOCH_EXAMPLES), max(_EPOCH_TWEETS / tweets, 64)))
    rows = np.resize(random.permutation(len(windows)), count)
    cut = window - (random.random(count) ** 1.5 * 0.7 * window).astype(int)
    fresh = random.random(count) < (_FRESH_SHARE if window else 0)
    examples = Examples.of(table, network, rows, np.where(fresh, 0, cut))
    periods = random.integers(windows.horizon, size=count) // network.steps

    def hidden(known_days: np.ndarray) -> np.ndarray:
        so_far = np.where(fresh, known_days, cut)
        kind = random.choice(3, count, p=_KNOWN)
        return np.minimum(known_days, np.choose(kind, [0, so_far, known_days]))

    if groups is not None:
        shown = random.random((count, 1)) >= np.cumsum(_FALL_BACK)[None]
        groups = np.where(shown, groups[rows], NO_ROW)
    weights = np.where(fresh, _FRESH_WEIGHT, 1.0), np.full(count, tweet_weight / tweets)
    return dataclasses.replace(
        examples,
        first=np.where(fresh, periods * network.steps, examples.first),
        share_days=hidden(examples.share_days),
        tweet_days=hidden(examples.tweet_days),
        weekday=np.where(random.random(count) < _KNOWN[0], -1, examples.weekday),
        weights=np.column_stack(weights),
        groups=groups,
    )


@functools.partial(jax.jit, static_argnames="network")
@in_float32
def _fit_own(network: Network, params: Any, batch: Batch) -> jax.Array:
    """[items, own_size]. Adam treats each number alone, so items do not affect each other."""

    def loss(own: jax.Array) -> jax.Array:
        inputs = batch.inputs._replace(own=jnp.repeat(own, len(_OWN_CUTS), axis=0))
        losses = network.losses(network.outputs(params, None, inputs), batch.target)
        return jnp.where(batch.mask, losses, 0.0).sum()

    adam = optax.adam(optax.linear_schedule(_OWN_RATE, 0.0, _OWN_STEPS), eps=1e-3)

    def step(_: jax.Array, state: Any) -> Any:
        updates, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    own = jnp.zeros((_OWN_ITEMS, own_size(network.width)))
    return jax.lax.fori_loop(0, _OWN_STEPS, step, (own, adam.init(own)))[0]


def fit_items(table: Table, network: Network, params: Any) -> np.ndarray:
    """[rows, own_size] each row's own parameters, learnt from its observed days alone."""
    windows = table.windows
    rows = np.repeat(np.arange(len(windows)), len(_OWN_CUTS))
    cut = np.resize(windows.window * np.array(_OWN_CUTS), len(rows)).astype(int)
    examples = Examples.of(table, network, rows, cut)
    examples = dataclasses.replace(
        examples,
        labelled=np.full(len(rows), windows.window),
        weights=examples.weights * np.where(cut == 0, _FRESH_WEIGHT, 1.0)[:, None],
    )
    slots = _OWN_ITEMS * len(_OWN_CUTS)
    plans = np.pad(np.arange(len(rows)), (0, -len(rows) % slots), constant_values=batching.EMPTY)
    plans = plans.reshape(-1, slots)
    capacities = batching.capacities(batching.nodes_needed(plans[:, None], examples.sizes), 4096)
    parts = [
        np.asarray(_fit_own(network, params, examples.collate(plan, int(capacity))))
        for plan, capacity in zip(plans, capacities, strict=True)
    ]
    return np.concatenate(parts)[: len(windows)]
