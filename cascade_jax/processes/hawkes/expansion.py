"""The likelihood's sums over events, with their first and second derivatives, in one pass.

Derivatives are by s = log scale, t = log shape and b = beta. A *table* holds a value and its
derivatives, in the order of `_ROWS`; without marks, those by b are left out. The intensity is
linear in a small state, so its table costs a few dot products for each event. Differentiating the
loop automatically gives the same numbers, but makes a fit slower: with marks, several times.

Several fits run side by side, one in each *lane*. The loop stops at the end of the longest, so one
compiled shape serves cascades of all sizes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.processes.hawkes import exponentials
from cascade_jax.processes.hawkes.process import EXPONENTIAL

_ROWS = ("", "s", "t", "ss", "st", "tt", "b", "bs", "bt", "bb")
_KEPT = (6, 3, 1)  # How many of those rows have 0, 1 and 2 derivatives by b.
_LANES, _CHUNK = 16, 8  # Fits side by side, and events gathered at once.


class _Kernel(NamedTuple):
    """A kernel as linear functions of a state [terms, lanes].

    Attributes:
        impulse: [terms, 1] what an event of weight 1 adds to the state.
        advance: From a state and gaps [lanes] to the later state, and the log of a factor [lanes]
            that it still lacks. Kept apart, the factor cannot underflow.
        density: [6, terms, lanes] a table of the coefficients of the intensity.
        tail: Likewise, of the children still to come.
    """

    impulse: np.ndarray
    advance: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
    density: jax.Array
    tail: Any


def _power_law(scale: jax.Array, shape: jax.Array, nodes: jax.Array) -> _Kernel:
    """The state holds a decayed sum of weights for each of the `exponentials`."""
    rates = jnp.exp(nodes)
    single = rates.astype(jnp.float32)

    def advance(state: jax.Array, gap: jax.Array) -> tuple[jax.Array, jax.Array]:
        # exp is faster in float32. Near 1, a series keeps the digits that it would lose.
        z = single * gap.astype(jnp.float32)[None]
        lost = z * (1 - z * (1 / 2 - z * (1 / 6 - z / 24)))
        kept = jnp.where(z < 0.03, 1 - lost.astype(state.dtype), jnp.exp(-z).astype(state.dtype))
        return state * kept, jnp.zeros_like(gap)

    def row(by: str, s: Any, t: Any) -> jax.Array:
        if not by:
            return exponentials.coefficients(nodes, scale * jnp.exp(s), shape * jnp.exp(t))
        return jax.jacfwd(functools.partial(row, by[1:]), "st".index(by[0]))(s, t)

    density = jnp.stack([row(by, 0.0, 0.0) for by in _ROWS[:6]])
    return _Kernel(np.ones((len(nodes), 1)), advance, density, density / rates[None])


def _exponential(scale: jax.Array) -> _Kernel:
    """The state holds sums of `y^k exp(-y)` for k of 0 to 2, where y is the lag over the scale."""

    def advance(state: jax.Array, gap: jax.Array) -> tuple[jax.Array, jax.Array]:
        y, (plain, linear, square) = gap / scale, state
        return jnp.stack([plain, linear + y * plain, square + y * (2 * linear + y * plain)]), -y

    density, tail = np.zeros((2, 6, 3, 1))
    density[[0, 1, 3], :, 0] = [[1, 0, 0], [-1, 1, 0], [1, -3, 1]]
    tail[[0, 1, 3], :, 0] = [[1, 0, 0], [0, 1, 0], [0, -1, 1]]
    return _Kernel(np.eye(3, 1), advance, density / scale[None, None], tail)


def _table(coefficients: Any, states: list[jax.Array]) -> jax.Array:
    """[rows, lanes] from a table of coefficients, and a state with its derivatives by b."""
    # Written out, each sum is one vectorised kernel, which is faster than a reduction.
    parts = [
        sum(x[None] * coefficients[:kept, k] for k, x in enumerate(state))
        for kept, state in zip(_KEPT, states, strict=False)
    ]
    return jnp.concatenate(parts)


@jax.jit(static_argnames=["kernel", "marked", "finite", "strict_ties"])
def expand(
    events: jax.Array, fits: jax.Array, kernel: str, marked: bool, finite: bool, strict_ties: bool
) -> jax.Array:
    """Runs over the events of some fits, at a fertility of 1. Call it under `double_precision`.

    Args:
        events: [capacity, 3] each event's gap to the next, its log mark, and whether the next is
            scored. The last row is zero.
        fits: [fits, 5 + nodes], a multiple of `_LANES`, best in order of size: each one's first
            event, size, beta, scale and shape, then its `exponentials.log_rates`.
        kernel: As in `objective.Family`, like the rest.

    Returns:
        [fits, 3, rows] tables of the sum of the log intensity at the scored events, of its integral
        to the end, and if `finite`, of that integral weighted by the number of events so far.
    """
    blocks = fits.reshape(-1, _LANES, fits.shape[1]).transpose(0, 2, 1)
    kind = kernel, marked, finite, strict_ties
    tables = jax.lax.map(lambda lanes: _expand(events, lanes, *kind), blocks)
    return tables.transpose(0, 3, 1, 2).reshape(len(fits), 3, -1)


def _expand(
    events: jax.Array, lanes: jax.Array, kernel: str, marked: bool, finite: bool, strict_ties: bool
) -> jax.Array:
    first, size, beta, scale, shape = lanes[:5]
    own = _exponential(scale) if kernel == EXPONENTIAL else _power_law(scale, shape, lanes[5:])

    def spent(sums: dict[str, jax.Array]) -> jax.Array:
        return own.impulse * sums["weight"][None] - sums["state"]

    def chunk(number: jax.Array, carry: tuple) -> tuple:
        # Gathered out here, the events leave the inner loop small enough to become one kernel.
        left = size[None] - (number * _CHUNK + jnp.arange(_CHUNK))[:, None]
        rows = jnp.where(left > 0, (first + size)[None] - left, len(events) - 1).astype(jnp.int32)
        gap, log_mark, scored = jnp.moveaxis(events.at[rows].get(mode="promise_in_bounds"), 2, 0)
        weight = (left > 0) * (jnp.exp(beta[None] * log_mark) if marked else 1.0)
        return jax.lax.scan(step, carry, (gap, log_mark, weight, scored, left > 1))[0]

    def step(carry: tuple, event: tuple) -> tuple[tuple, None]:
        (before, log_sum, products), (gap, log_mark, weight, scored, more) = carry, event
        after, states = [dict(sums) for sums in before], []
        for order, sums in enumerate(after):  # Of the derivative by b.
            added = weight * log_mark**order
            if strict_ties:  # An event acts only once time has moved on.
                due = added + sums["waiting"]
                added, sums["waiting"] = due * (gap > 0), due * (gap == 0)
            state, log_factor = own.advance(sums["state"] + own.impulse * added[None], gap)
            states.append(state)
            sums.update(state=state * jnp.exp(log_factor)[None], weight=sums["weight"] + added)
            if finite:
                sums["past"] += spent(sums) * more[None]
        table = _table(own.density, states)
        intensity = jnp.maximum(table[0], 1e-300)
        ratios = table * (scored / intensity)[None]
        slopes = jnp.concatenate([ratios[1:3], ratios[6:7]])  # Of the log intensity, by s, t and b.
        log_sum += jnp.concatenate([(scored * (jnp.log(intensity) + log_factor))[None], ratios[1:]])
        return (after, log_sum, products + slopes[:, None] * slopes[None]), None

    empty, zero, orders = jnp.zeros_like(own.density[0]), jnp.zeros_like(size), 3 if marked else 1
    start = [{"state": empty, "weight": zero, "waiting": zero, "past": empty}] * orders
    count, chunks = 2 + marked, jnp.ceil(size.max() / _CHUNK).astype(int)
    carry = start, jnp.zeros((sum(_KEPT[:orders]), len(size))), jnp.zeros((count, count, len(size)))
    end, log_sum, products = jax.lax.fori_loop(0, chunks, chunk, carry)
    pairs = [tuple(map("stb".index, by)) for by in _ROWS[: len(log_sum)]]
    log_sum -= jnp.stack([products[x] if len(x) == 2 else zero for x in pairs])  # The chain rule.
    integral = _table(own.tail, [spent(sums) for sums in end])
    # Summed by parts: the size times the whole integral, less the integral up to each event.
    counted = size[None] * integral - _table(own.tail, [x["past"] for x in end]) if finite else 0
    return jnp.stack(jnp.broadcast_arrays(log_sum, integral, counted))


def nearby(tables: jax.Array, s: jax.Array, t: jax.Array, b: jax.Array) -> jax.Array:
    """[3] one fit's sums after a change of s, t and b, to second order, from `expand`'s tables."""
    terms = jnp.stack([1.0, s, t, s * s / 2, s * t, t * t / 2, b, b * s, b * t, b * b / 2])
    return tables @ terms[: tables.shape[1]]
