"""Trains the packaged model on simulated domains, through the regression that adapts it."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cascade_jax import _threads
from cascade_jax.data.events import growth_between
from cascade_jax.data.events.moments import on_clock
from cascade_jax.data.messages import logger
from cascade_jax.data.simulation import domains
from cascade_jax.evaluation.calibration import ErrorModel, Examples
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.pretrained import curves, evidence, network
from cascade_jax.models.pretrained.network import Params

_KINDS = ("events", "events", "events", "totals", "daily")
_BATCH = 8  # Domains.
_PEERS, _ASKED = 96, 128  # Cascades of a domain that give evidence, and that are forecast.
_EVIDENCE, _QUESTIONS = 768, 256  # Examples from each.
_SHOWN = (0, 48, 192, _EVIDENCE)  # The amounts of evidence that are trained for.
_EMPHASIS = np.array([0.4, 0.15, 0.15, 0.3])
_HELD_OUT = 400  # Domains that calibrate the distribution.


class Task(NamedTuple):
    """Evidence and then questions; with a leading axis for domains, if there are several.

    Attributes:
        features: [examples, columns] float16.
        log2_growth: [examples], NaN where a domain had too little evidence.
        spans: [questions, 2] the horizon over the age, and the size so far.
    """

    features: Any
    log2_growth: Any
    spans: Any


def task(seed: int, number: int) -> Task:
    """Simulates one domain."""
    dice = domains.Dice(np.random.PCG64([seed, number]))
    events, horizon = domains.simulate(dice, _KINDS[number % len(_KINDS)], _PEERS + _ASKED)
    peers = np.arange(_PEERS)
    rungs = evidence.ladder(events, _PEERS, horizon)
    shown = evidence.gather(events, peers, rungs, horizon, np.full(_PEERS, horizon))
    if dice.chance(0.3):  # As from cascades that are all complete.
        shown = shown.take(np.argsort(shown.rows, kind="stable"))
    shown = shown.take(slice(_EVIDENCE))

    count, tick = _QUESTIONS, events.tick
    rows = _PEERS + np.arange(count) % _ASKED
    end = horizon / np.where(dice.chance(0.7, count), 1, dice.between(1, 100, count))
    usual = dice.between(1.5, 6 if horizon * (events.unit_seconds or 0) > 3e7 else 150, count)
    ratios = [usual, 1 + dice.between(0.003, 1, count), dice.between(100, 2e4, count)]
    ratio = np.choose(dice.choice(3, count, p=[0.75, 0.19, 0.06]), ratios)
    age, end = on_clock(end / ratio, tick), on_clock(end, tick)
    if curves.is_daily(events):
        longest = np.where(dice.chance(0.8, count), np.minimum(end, 120), end)
        age = end - np.ceil(longest ** dice.random(count) ** 0.5)
    age = np.fmax(events.known_to(age, rows), events.known_from(0.0, rows))
    end = np.where(age < end, end, age + (7 * tick or age / 20))
    size, growth = growth_between(events, age, end, rows)

    hidden = np.append(np.zeros(len(shown.rows), bool), dice.chance(0.05, count))
    rows, ages, ends = map(np.append, shown[:3], (rows, age, end), strict=True)
    features = curves.features(events, rows, ages, ends, hidden).astype(np.float16)
    truth = np.append(shown.log2_growth, np.log2(growth + 1.0)).astype(np.float32)
    at = [len(shown.rows)] * (_EVIDENCE - len(shown.rows))
    spans = np.column_stack([end / np.maximum(age, 1e-4 * end), size]).astype(np.float32)
    return Task(np.insert(features, at, 0, axis=0), np.insert(truth, at, np.nan), spans)


def _tasks(seed: int, count: int) -> Task:
    found = _threads.each(functools.partial(task, seed), range(count))
    return Task(*map(np.stack, zip(*found, strict=True)))


def _forecasts(params: Params, tasks: Task) -> tuple[jax.Array, jax.Array]:
    """The mean and the spread [shown, domains, questions] for each amount of evidence."""
    outputs = network.apply(params, tasks.features.astype(jnp.float32))
    outputs = outputs._replace(weight=outputs.weight * ~jnp.isnan(tasks.log2_growth))

    truth = jnp.nan_to_num(tasks.log2_growth)
    parts = [np.s_[:, a:b] for a, b in itertools.pairwise((0, *_SHOWN))]
    products = jnp.cumsum(jnp.stack([outputs.take(x).products(truth[x]) for x in parts]), axis=0)
    return jax.vmap(outputs.take(np.s_[:, _EVIDENCE:]).adapted)(network.posterior(products))


def _loss(params: Params, tasks: Task) -> jax.Array:
    """Each domain's log MSLE, so that easy and hard ones count alike, and a Laplace likelihood."""
    mean, spread = _forecasts(params, tasks)
    error = mean - tasks.log2_growth[None, :, _EVIDENCE:]
    size = jax.lax.stop_gradient(jnp.abs(error)) + 0.02
    laplace = (2**0.5 * size / spread + jnp.log(spread)).mean(axis=-1)
    return _EMPHASIS @ (jnp.log(jnp.square(error).mean(axis=-1) + 0.3) + 0.3 * laplace).mean(axis=1)


def train(seed: int, count: int, steps: int) -> tuple[Params, ErrorModel]:
    """The network after so many steps on `count` domains, and its errors on others."""
    logger.info(f"Simulating {count:,} domains.")
    tasks, random = _tasks(2 * seed, count), np.random.default_rng(seed)
    params = network.initial_params(random, tasks.features.shape[-1])
    rate = optax.warmup_cosine_decay_schedule(0.0, 3e-3, steps // 30, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, 0.9, 0.99, 1e-8))

    @jax.jit
    def step(params: Params, state: Any, batch: Task) -> tuple[Any, Any, jax.Array]:
        loss, gradients = jax.value_and_grad(_loss)(params, batch)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss

    state, losses = optimizer.init(params), []
    for done in range(1, steps + 1):
        batch = random.integers(count, size=_BATCH)
        params, state, loss = step(params, state, Task(*(x[batch] for x in tasks)))
        losses.append(float(loss))
        if done % -(-steps // 10) == 0:
            logger.info(f"Step {done:,} of {steps:,}: loss {np.mean(losses):.4f}.")
            losses = []
    params = {name: np.asarray(x, np.float16) for name, x in params.items()}
    return params, _errors(params, _tasks(2 * seed + 1, min(count, _HELD_OUT)))


def _errors(params: Params, tasks: Task) -> ErrorModel:
    mean, spread = (np.asarray(x[..., ::8], np.float64) for x in _forecasts(params, tasks))
    known = tasks.log2_growth[:, _EVIDENCE:], *np.moveaxis(tasks.spans, -1, 0)
    truth, ratio, size = (np.broadcast_to(x[:, ::8], mean.shape).ravel() for x in known)
    estimate = Estimate(np.maximum(mean.ravel(), 0), spread.ravel())
    examples = Examples(np.ones(len(size)), ratio, size)
    return ErrorModel.fit(estimate, examples, truth, len(size), window=None)
