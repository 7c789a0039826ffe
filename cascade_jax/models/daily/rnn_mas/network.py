"""The RNN-MAS network: one LSTM over days, fed by shares and by the RPP's reading of tweets.

    y_d = LSTM(y_{d-1}, [views_d if observed, shares_d, tweets_d])
    views_d = exp(anchor) (exp(h_0) + sum_j exp(h_j) drive_jd),    h = head(y_d)

The first term is the unseen influence; each drive is a stream of promotion, smoothed. A
reconstruction: only the part without tweets was ever published.

In a fresh state the LSTM sees only whether a stream is known, and each drive is raised to a learnt
power. More promotion then never means fewer views, even at amounts that training never showed.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.models.daily.rnn_mas.features import DRIVES, Features, Past, at_days, promotion
from cascade_jax.processes.rpp import network
from cascade_jax.processes.rpp.network import CLOCKS, WEIGHT, Clocks, EventBatch

_TERMS = 1 + 2 * DRIVES
_CONTEXT = 64
_DAILY_FRACTION = 0.2  # Of the loss; the total's error is the rest.
_CORNER = 0.02  # Below this, an absolute error is rounded off.


class TweetBatch(NamedTuple):
    """Single tweets, and how they fall into days. Places are those of `events`.

    Attributes:
        day: [places] of each tweet.
        phase: [places] the part of that day that had passed.
        latest: [slots, days] place of the last tweet before each day's end; -1 for none.
        silence: [slots, days] time from it to that end, in the RPP's unit.
        day_length: [slots] in the RPP's unit.
    """

    events: EventBatch
    day: Any
    phase: Any
    latest: Any
    silence: Any
    day_length: Any


class DayBatch(NamedTuple):
    """Rows of days. Arrays are [slots] unless they say otherwise.

    Attributes:
        cut: Days observed. 0 is a fresh state.
        anchor: log1p of the daily views to start from.
        first: The day of the LSTM's first step.
        skipped: The item's age on day 0.
        weekday: Of day 0; -1 where unknown.
        share_days: How many days of shares are known. Likewise `tweet_days`.
        own: [slots, own_size] parameters of the row's group or item.
        views: [slots, days]; those from `cut` on are not read.
        shares: [slots, days], or None for a model without them. Likewise `tweets`.
    """

    cut: Any
    anchor: Any
    first: Any
    skipped: Any
    weekday: Any
    share_days: Any
    tweet_days: Any
    own: Any
    views: Any = None
    shares: Any = None
    tweets: TweetBatch | None = None


class Labels(NamedTuple):
    """Each [slots, steps] but the last.

    Attributes:
        views: On each step's day.
        scored: Whether the day's views count.
        summed: Whether the day is part of the forecast total.
        weights: [slots, 2] of the error in views, and of the tweets' likelihood.
    """

    views: Any
    scored: Any
    summed: Any
    weights: Any


def own_size(width: int) -> int:
    """A group's or an item's own parameters: the RPP's levels, and a bias for every layer."""
    return CLOCKS + _TERMS + 5 * width


def _lstm(daily: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Runs over inputs [steps, slots, features], and returns the states [steps, slots, width].

    Each slot has its own `bias` [slots, 4 width]. Inputs are projected inside the loop, where they
    stay in a CPU's cache; that takes half the time of one large product.
    """

    def step(carry: Any, today: jax.Array) -> Any:
        cell, hidden = carry
        gates = jnp.concatenate([hidden, today], axis=1) @ kernel + bias
        i, f, g, o = jnp.split(gates, 4, axis=1)
        cell = nn.sigmoid(f + 1) * cell + nn.sigmoid(i) * jnp.tanh(g)
        hidden = nn.sigmoid(o) * jnp.tanh(cell)
        return (cell, hidden), hidden

    zeros = jnp.zeros((len(bias), bias.shape[1] // 4))
    return jax.lax.scan(step, (zeros, zeros), daily)[1]


class TweetReader(nn.Module):
    """Turns the RPP's reading of single tweets into days."""

    @nn.compact
    def __call__(
        self, reading: network.Reading, batch: TweetBatch, day: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the pull of tweets [slots, days], and their state [slots, steps, ...]."""
        log_weight = reading.inputs[:, WEIGHT]
        seen = jnp.column_stack([reading.hidden, 3 * log_weight, 4 * batch.phase - 2])
        outputs = nn.Dense(2, name="output")(nn.tanh(nn.Dense(16, name="hidden")(seen)))
        pull = jnp.exp(3 * log_weight + outputs[:, 0])
        late = nn.sigmoid(outputs[:, 1] + 4 * batch.phase - 2)  # What falls on the next day.
        slots, days = batch.latest.shape
        cell = batch.events.lanes.slot.ravel() * (days + 1) + batch.day
        pulls = jnp.zeros(slots * (days + 1)).at[cell].add(pull * (1 - late), mode="drop")
        pulls = pulls.at[cell + 1].add(pull * late, mode="drop").reshape(slots, -1)[:, :-1]

        latest, silence = at_days(batch.latest, day), at_days(batch.silence, day)
        clocks = Clocks(*(x[latest] for x in reading.clocks)).later(silence)
        expected = clocks.compensator(batch.day_length[:, None] + jnp.zeros_like(silence))
        features = [jnp.log1p(expected), jnp.log1p(silence / batch.day_length[:, None])]
        state = jnp.concatenate([reading.hidden[latest], jnp.stack(features, axis=2)], axis=2)
        return pulls, jnp.where(latest[..., None] >= 0, state, 0.0)


class Network(nn.Module):
    """The layers above the RPP. The loop trains their parameters, `days`, with the RPP's, `rpp`.

    Attributes:
        steps: Days that the LSTM runs. For what-if questions they are more than in training.
    """

    width: int
    steps: int

    @nn.compact
    def __call__(self, batch: DayBatch, rpp_params: Any) -> jax.Array:
        """[slots, steps + 1] log views, then the tweets' negative log-likelihood."""
        width, day = self.width, batch.first[:, None] + np.arange(self.steps)[None]
        past = Past.of(batch.views, batch.cut, batch.anchor)
        features = {"views": past.features(day, batch.skipped, batch.weekday)}
        drives = [jnp.ones((*day.shape, 1)), *[jnp.zeros((*day.shape, DRIVES))] * 2]
        if batch.shares is not None:
            features["shares"], drives[1] = promotion(batch.shares, batch.share_days, past, day)
        nll = jnp.zeros(len(day))
        if batch.tweets is not None:
            events = batch.tweets.events
            reading = network.read(rpp_params, events)
            level, slope = reading.clocks
            own = batch.own[:, :CLOCKS].at[events.lanes.slot.ravel()].get(mode="fill", fill_value=0)
            reading = reading._replace(clocks=Clocks(level + own, slope))
            nll = reading.losses(events)
            pulls, state = TweetReader(name="reader")(reading, batch.tweets, day)
            (fixed, daily), drives[2] = promotion(pulls, batch.tweet_days, past, day)
            state *= (day < batch.tweet_days[:, None])[..., None]
            features["tweets"] = Features(fixed, jnp.concatenate([daily, state], axis=2))

        fresh = (batch.cut == 0)[:, None, None]
        for name in list(features)[1:]:
            fixed, daily = features[name]
            amounts = (np.arange(daily.shape[2]) > 0)[None, None]  # The first says what is known.
            features[name] = Features(fixed, jnp.where(fresh & amounts, 0.0, daily))

        def kernel(name: str, inputs: int, outputs: int) -> jax.Array:
            return self.param(name, nn.initializers.lecun_normal(), (inputs, outputs))

        # Each stream has its own kernels, so an absent one is like an unknown one.
        context = sum(
            nn.Dense(_CONTEXT, use_bias=name == "views", name=f"{name}_fixed")(x.fixed)
            for name, x in features.items()
        )
        context += nn.Dense(_CONTEXT, name="deeper")(nn.gelu(context))
        context = nn.Dense(5 * width + _TERMS, name="context")(nn.gelu(context))
        context = context / 4 + batch.own[:, CLOCKS:]
        kernels = [kernel("recurrent", width, 4 * width)]
        for name, x in features.items():
            kernels.append(kernel(f"{name}_daily", x.daily.shape[2], 4 * width) / 2)
        daily = jnp.concatenate([x.daily for x in features.values()], axis=2).swapaxes(0, 1)
        hidden = _lstm(daily, jnp.concatenate(kernels), context[:, : 4 * width])
        mixed = nn.Dense(width, name="head")(hidden) + context[None, :, 4 * width : 5 * width]
        gains = nn.Dense(_TERMS, name="output")(nn.relu(mixed)).swapaxes(0, 1)
        gains += context[:, None, 5 * width :] - 3.5 * (np.arange(_TERMS) > 0)[None, None]
        power = 0.3 + nn.sigmoid(1 + self.param("power", nn.initializers.zeros, (_TERMS,)))
        drive = jnp.concatenate(drives, axis=2)
        drive = jnp.where(fresh, jnp.expm1(power[None, None] * jnp.log1p(drive)), drive)
        terms = jnp.exp(jnp.clip(gains, -25, 25)) * drive
        return jnp.column_stack([batch.anchor[:, None] + jnp.log(terms.sum(axis=2)), nll])

    @nn.nowrap
    def outputs(self, params: Any, embedded: jax.Array | None, inputs: DayBatch) -> Any:
        """`embedded` holds each slot's category's parameters, and then each one's channel's."""
        if embedded is not None:
            slots = len(inputs.cut)
            inputs = inputs._replace(own=embedded[:slots] + embedded[slots : 2 * slots])
        return self.apply({"params": params["days"]}, inputs, params.get("rpp"))

    @nn.nowrap
    def losses(self, outputs: jax.Array, target: Any) -> jax.Array:
        """[slots] absolute error in the log views of `Labels`. Like APE, a median minimises it."""

        def error(ours: jax.Array, theirs: jax.Array) -> jax.Array:
            return jnp.hypot(jnp.log1p(ours) - jnp.log1p(theirs), _CORNER)

        views = jnp.exp(outputs[:, :-1])
        total = error(*(jnp.sum(x, axis=1, where=target.summed) for x in (views, target.views)))
        daily = error(views, target.views).sum(axis=1, where=target.scored)
        daily /= jnp.maximum(target.scored.sum(axis=1), 1)
        errors = (1 - _DAILY_FRACTION) * total + _DAILY_FRACTION * daily
        return target.weights[:, 0] * errors + target.weights[:, 1] * outputs[:, -1]
