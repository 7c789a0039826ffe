"""The features that RNN-MAS computes from daily views and from a stream of promotion.

Every feature for a day depends on that day and earlier ones alone. Counts become log ratios to the
item's `anchor`, the median of its last observed week, so that items of any size look alike.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

_WEEKS = 8
_TINY = 1e-6  # Keeps the root's gradient finite.
_MEMORIES = np.array([6.0, 20.0, 70.0], np.float32)  # Days over which the past is averaged.
_FADING = np.array([1.5, 6.0, 25.0], np.float32)  # Days over which promotion is smoothed.
DRIVES = 1 + len(_FADING)


def at_days(values: jax.Array, day: jax.Array) -> jax.Array:
    """Reads [slots, days, ...] at `day` [slots, steps]; a day out of range gets the nearest."""
    return values[jnp.arange(len(day))[:, None], jnp.clip(day, 0, values.shape[1] - 1)]


def _columns(*parts: jax.Array, like: jax.Array) -> jax.Array:
    """Joins parts that have the shape of `like`, or one more axis, along that axis."""
    return jnp.concatenate([x.reshape(*like.shape, -1).astype(jnp.float32) for x in parts], -1)


class Features(NamedTuple):
    """`fixed` [slots, ...] describes the observed past; `daily` [slots, steps, ...], each day."""

    fixed: jax.Array
    daily: jax.Array


class Past(NamedTuple):
    """The observed views.

    Attributes:
        views: [slots, days] in units of exp(anchor); zero from the cut on.
        logs: [slots, days] log1p(views) - anchor.
        weeks: [slots, weeks, 7] the last logs, latest first.
        anchor: [slots] log1p of the usual daily views.
        cut: [slots] number of days observed.
        weights: [slots, memories, days] that average the past; zeros if there is none.
    """

    views: jax.Array
    logs: jax.Array
    weeks: jax.Array
    anchor: jax.Array
    cut: jax.Array
    weights: jax.Array

    @classmethod
    def of(cls, views: jax.Array, cut: jax.Array, anchor: jax.Array) -> Self:
        """Reads views [slots, days] before day `cut` [slots]."""
        ago = cut[:, None] - 1 - np.arange(views.shape[1])[None]
        views = jnp.where(ago >= 0, views, 0.0)
        logs = jnp.where(ago >= 0, jnp.log1p(views) - anchor[:, None], 0.0)
        weeks = at_days(logs, cut[:, None] - 1 - np.arange(7 * _WEEKS)[None]).reshape(-1, _WEEKS, 7)
        weights = jnp.exp(-jnp.abs(ago)[:, None] / _MEMORIES[None, :, None]) * (ago >= 0)[:, None]
        weights /= jnp.maximum(weights.sum(axis=2, keepdims=True), 1)
        return cls(views * jnp.exp(-anchor)[:, None], logs, weeks, anchor, cut, weights)

    def mean(self, values: jax.Array) -> jax.Array:
        """[slots, memories] averages of values [slots, days]."""
        return (self.weights * values[:, None]).sum(axis=2)

    def covariance(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """[slots, memories] of two series [slots, days]."""
        return self.mean(first * second) - self.mean(first) * self.mean(second)

    def features(self, day: jax.Array, skipped: jax.Array, weekday: jax.Array) -> Features:
        """For the steps' days [slots, steps], in rows that begin at the age `skipped` [slots]."""
        cut, weeks = self.cut, self.weeks
        change = jnp.abs(jnp.diff(self.logs, axis=1, prepend=self.logs[:, :1]))
        fixed = _columns(
            cut == 0,
            (self.anchor - 5) / 3,
            jnp.exp(-self.anchor / 2),
            jnp.log1p(cut + skipped) / 2 - 2,
            jnp.log(self.mean(self.views) + 0.1) * (cut > 0)[:, None],
            self.mean(self.logs),
            3 * self.mean(change),
            self.logs.max(axis=1) / 3,
            2 * weeks[:, 0],
            2 * weeks.mean(axis=2),
            2 * jnp.sort(weeks[:, :4], axis=2)[..., 3],
            weeks.min(axis=2)[:, :4],
            weeks.max(axis=2)[:, :4],
            like=cut,
        )
        since = day - cut[:, None]
        rhythm = (weeks - weeks.mean(axis=2, keepdims=True))[:, :4].mean(axis=1)
        turn = 2 * np.pi / 7 * (weekday[:, None] + day)
        daily = _columns(
            since < 0,
            jnp.where(since < 0, at_days(self.logs, day), 0.0),
            2 * at_days(rhythm, (-1 - since) % 7),
            jnp.log1p(jnp.maximum(since, 0)) / 2,
            jnp.log1p(day + skipped[:, None]) / 2 - 2,
            *(wave(turn) * (weekday >= 0)[:, None] for wave in (jnp.sin, jnp.cos)),
            like=day,
        )
        return Features(fixed, daily)


def _smoothed(amounts: jax.Array) -> jax.Array:
    """[slots, days] to [slots, days, DRIVES]: as they are, and spread over the days that follow."""
    kept = np.pad(np.exp(-1 / _FADING), (1, 0))[:, None]

    def step(level: Any, today: jax.Array) -> tuple[jax.Array, jax.Array]:
        level = kept * level + (1 - kept) * today[None]
        return level, level

    return jax.lax.scan(step, jnp.zeros((DRIVES, len(amounts))), amounts.T)[1].transpose(2, 0, 1)


def promotion(
    amounts: jax.Array, known_days: jax.Array, past: Past, day: jax.Array
) -> tuple[Features, jax.Array]:
    """Describes a stream [slots, days] of which the first `known_days` [slots] are known.

    Returns:
        Its features, and its drives [slots, steps, DRIVES]: the views, in units of exp(anchor),
        that it would bring at the item's past rate. All are zero where the stream is unknown.
    """
    amounts = jnp.where(np.arange(amounts.shape[1])[None] < known_days[:, None], amounts, 0.0)
    logs, usual, fresh = jnp.log1p(amounts), past.mean(amounts), past.cut[:, None] == 0
    rate = jnp.where(fresh, 1.0, (past.mean(past.views) + 0.01) / (usual + 0.1))
    spread = jnp.maximum(past.covariance(amounts, amounts), 0) + 0.1
    slope = jnp.maximum(past.covariance(amounts, past.views), 0) / spread
    variances = [jnp.maximum(past.covariance(x, x), 0) + 0.01 for x in (logs, past.logs)]
    fixed = _columns(
        jnp.ones_like(known_days),
        jnp.log(usual + 0.03) / 2,
        jnp.log(usual[:, ::2] + 0.03) - jnp.log(usual[:, 1:2] + 0.03),
        jnp.log(slope / rate + 0.02) / 2,
        2 * past.covariance(logs, past.logs) * jax.lax.rsqrt(variances[0] * variances[1]),
        like=known_days,
    )
    smooth = at_days(_smoothed(amounts), day)
    today, known = smooth[..., :1], (day < known_days[:, None])[..., None]
    ahead = (day >= past.cut[:, None])[..., None]

    def change(values: jax.Array, before: jax.Array, floor: float) -> jax.Array:
        """Log ratios of the mean since the cut to the past's means."""
        mean = jnp.cumsum(values * ahead, axis=1) / jnp.maximum(jnp.cumsum(ahead, axis=1), 1)
        return jnp.log((mean + floor) / (past.mean(before)[:, None, :2] + floor)) * ahead

    daily = _columns(
        known,
        jnp.log1p(today),
        change(today, amounts, 0.05),
        2 * change(jnp.sqrt(today + _TINY), jnp.sqrt(amounts + _TINY), 0.05),
        jnp.log((smooth + 0.1) / (usual[:, None, 1:2] + 0.1)),
        jnp.log1p(today * slope[:, None, 1:]),
        like=day,
    )
    features = Features(fixed * (known_days > 0)[:, None], daily * known)
    return features, smooth * rate[:, None, 1:2] * known
