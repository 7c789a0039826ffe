"""One pass over events that gives a likelihood's sums with their first and second derivatives.

Derivatives are by b = beta, s = log scale and t = log shape. The intensity is linear in a small
state, so they cost a few dot products for each event, and nothing is kept for a backward pass.
Lanes hold one fit each, and the loop stops at the longest, so one compiled shape serves all sizes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.processes.hawkes import exponentials
from cascade_jax.processes.hawkes.process import EXPONENTIAL

# Of the derivatives by the kernel (none, s, t, ss, st, tt), how many keep the order at 2 or less
# after 0, 1 and 2 derivatives by beta.
_KEPT = (6, 3, 1)
_STRETCH = 8


class Expansion(NamedTuple):
    """Sums over one cascade's events, with weights m^beta and a kernel of arbitrary height.

    A table is [10]: a value, then its derivatives by s, t, ss, st, tt, b, bs, bt and bb.

    Attributes:
        log_sum: Sum of the log intensity at the scored events.
        products: [9] sum of the outer products of its derivatives by s, t and beta.
        ratios: Table of the sum of the intensity's derivatives, each over the intensity.
        peak: Table of the kernel at a lag of 0.
        integral: Table of the intensity's integral to the end.
        counted: Table of that integral, weighted by the number of events so far.
    """

    log_sum: Any
    products: Any
    ratios: Any
    peak: Any
    integral: Any
    counted: Any


class Kind(NamedTuple):
    """What decides the compiled program; see `objective.Family`."""

    kernel: str
    marked: bool
    finite: bool
    strict_ties: bool


class _Kernel(NamedTuple):
    """A kernel as linear functions of a state [terms, lanes].

    Attributes:
        impulse: [terms, 1] what an event of weight 1 adds to the state.
        advance: From a state and gaps [lanes] to the later state, and the log of a factor [lanes]
            that it still lacks. Kept apart, the factor cannot underflow in the intensity.
        density: [6, terms, lanes] coefficients of the intensity and its derivatives.
        tail: Likewise, of the children still to come.
    """

    impulse: np.ndarray
    advance: Callable[[jax.Array, jax.Array], tuple[jax.Array, Any]]
    density: jax.Array
    tail: jax.Array


def _power_law(scale: jax.Array, shape: jax.Array, nodes: jax.Array) -> _Kernel:
    rates = jnp.exp(nodes)
    single = rates.astype(jnp.float32)

    def advance(state: jax.Array, gap: jax.Array) -> tuple[jax.Array, Any]:
        # A float32 exp is thrice as fast. Near 1, a series keeps the digits that it would lose.
        z = single * gap.astype(jnp.float32)[None]
        lost = z * (1 - z * (1 / 2 - z * (1 / 6 - z / 24)))
        kept = jnp.where(z < 0.03, 1 - lost.astype(state.dtype), jnp.exp(-z).astype(state.dtype))
        return state * kept, jnp.zeros_like(gap)

    logs, by_a, by_aa = exponentials.log_weights(nodes, scale, shape, jnp)
    s, t = -rates * scale[None], by_a * shape[None]
    factors = [jnp.ones_like(s), s, t, s * s + s, s * t, t * t + t + by_aa * shape[None] ** 2]
    density = jnp.stack(factors) * jnp.exp(logs)[None]
    return _Kernel(np.ones((len(nodes), 1)), advance, density, density / rates[None])


def _exponential(scale: jax.Array) -> _Kernel:
    """The state holds sums of `y^k exp(-y)` for k of 0 to 2, where y is the lag over the scale."""

    def advance(state: jax.Array, gap: jax.Array) -> tuple[jax.Array, Any]:
        y, (plain, linear, square) = gap / scale, state
        return jnp.stack([plain, linear + y * plain, square + y * (2 * linear + y * plain)]), -y

    density, tail = np.zeros((2, 6, 3, 1))
    density[[0, 1, 3], :, 0] = [[1, 0, 0], [0, 1, 0], [0, -1, 1]]
    tail[[0, 1, 3], :, 0] = [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    scales = scale[None, None]
    return _Kernel(np.eye(3, 1), advance, jnp.ones_like(scales) * density, scales * tail)


@functools.partial(jax.jit, static_argnames="kind")
def expand(events: jax.Array, fits: jax.Array, kind: Kind) -> jax.Array:
    """Runs over the events of some fits. Call it under `double_precision`.

    Args:
        events: [capacity, 3] each event's gap to the next, its log mark, and whether the next is
            scored. The last row is zero.
        fits: [fits, 5 + nodes], a multiple of 16 and best in order of size: each one's first
            event, size, beta, scale and shape, then its `exponentials.log_rates`.

    Returns:
        [fits, 50] for `unpack`.
    """
    crowding = max((fits.shape[1] - 5) // 40 * (1 + kind.marked), 1)
    width = 16 // crowding  # The most lanes with which the inner loop is still one kernel.
    blocks = fits.reshape(-1, width, fits.shape[1]).transpose(0, 2, 1)
    return jax.lax.map(lambda lanes: _expand(events, lanes, kind), blocks).reshape(len(fits), -1)


def _expand(events: jax.Array, lanes: jax.Array, kind: Kind) -> jax.Array:
    kernel, marked, finite, strict_ties = kind
    first, size, beta, scale, shape = lanes[:5]
    own = _exponential(scale) if kernel == EXPONENTIAL else _power_law(scale, shape, lanes[5:])
    powers, zero = range(3 if marked else 1), jnp.zeros_like(size)

    def spent(sums: dict[str, jax.Array]) -> jax.Array:
        return own.impulse * sums["weight"][None] - sums["state"]

    def stretch(number: jax.Array, carry: tuple) -> tuple:
        # Gathered out here, the events leave the inner loop small enough to become one kernel.
        left = size[None] - (number * _STRETCH + jnp.arange(_STRETCH))[:, None]
        rows = jnp.where(left > 0, (first + size)[None] - left, len(events) - 1).astype(jnp.int32)
        gap, log_mark, scored = jnp.moveaxis(events.at[rows].get(mode="promise_in_bounds"), 2, 0)
        weight = (left > 0) * (jnp.exp(beta[None] * log_mark) if marked else 1.0)
        return jax.lax.scan(step, carry, (gap, log_mark, weight, scored, left > 1))[0]

    def step(carry: tuple, event: tuple) -> tuple[tuple, None]:
        (before, totals, products), (gap, log_mark, weight, scored, more) = carry, event
        after, moments = [dict(sums) for sums in before], []
        for p, sums in enumerate(after):
            added = weight * log_mark**p
            if strict_ties:  # An event acts only once time has moved on.
                due = added + sums["waiting"]
                added, sums["waiting"] = due * (gap > 0), due * (gap == 0)
            state, log_factor = own.advance(sums["state"] + own.impulse * added[None], gap)
            # Written out, the sum is one vectorised kernel; as a reduction it is twice as slow.
            moments.append(sum(x[None] * own.density[: _KEPT[p], k] for k, x in enumerate(state)))
            sums["state"], sums["weight"] = (
                state * jnp.exp(log_factor)[None],
                sums["weight"] + added,
            )
            if finite:
                sums["past"] += spent(sums) * more[None]
        joined = jnp.concatenate(moments)
        intensity = jnp.maximum(joined[0], 1e-300)
        ratios = joined * (scored / intensity)[None]
        slopes = jnp.concatenate([ratios[1:3], ratios[6:7]])
        totals += jnp.concatenate([(scored * (jnp.log(intensity) + log_factor))[None], ratios])
        return (after, totals, products + slopes[:, None] * slopes[None]), None

    empty = jnp.zeros_like(own.density[0])
    start = {"state": empty, "weight": zero, "waiting": zero, "past": empty}
    count = 2 + marked
    carry = (
        [start for _ in powers],
        jnp.zeros((1 + sum(_KEPT[p] for p in powers), len(size))),
        jnp.zeros((count, count, len(size))),
    )
    stretches = jnp.ceil(size.max() / _STRETCH).astype(jnp.int32)
    end, totals, products = jax.lax.fori_loop(0, stretches, stretch, carry)

    def read(states: list[jax.Array]) -> jax.Array:
        return jnp.concatenate(
            [(x[None] * own.tail[: _KEPT[p]]).sum(1) for p, x in enumerate(states)]
        )

    integral = read([spent(sums) for sums in end])
    # Summed by parts: the size times the whole integral, less the integral up to each event.
    counted = size[None] * integral - read([x["past"] for x in end]) if finite else 0 * integral
    peak = (own.density * own.impulse[None]).sum(axis=1)
    products = jnp.pad(products, ((0, 3 - count), (0, 3 - count), (0, 0))).reshape(9, -1)
    tables = [jnp.pad(x, ((0, 10 - len(x)), (0, 0))) for x in (totals[1:], peak, integral, counted)]
    return jnp.concatenate([totals[:1], products, *tables]).T


def unpack(packed: Any) -> Expansion:
    """Names the parts of rows [..., 50] of `expand`."""
    tables = (packed[..., start : start + 10] for start in (10, 20, 30, 40))
    return Expansion(packed[..., 0], packed[..., 1:10], *tables)


def nearby(at: Expansion, change: jax.Array) -> Expansion:
    """One fit's sums, to second order in a change [3] of s, t and beta. Tables become scalars."""
    s, t, b = change
    terms = jnp.stack([0.0, s, t, s * s / 2, s * t, t * t / 2, b, b * s, b * t, b * b / 2])
    bend = at.products @ jnp.outer(change, change).ravel() / 2
    values = (x[0] + x @ terms for x in (at.peak, at.integral, at.counted))
    return Expansion(at.log_sum + at.ratios @ terms - bend, None, None, *values)
