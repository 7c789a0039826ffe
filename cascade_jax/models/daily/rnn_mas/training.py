"""Training RNN-MAS, in stages.

First the RPP learns from the tweets alone. Then both networks learn together until validation says
stop, and go on briefly with the validation windows too. With `model.sharing=item` there is a last
stage at each forecast, in which every item tunes its own parameters on its observed days.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cascade_jax.config import Config, resolve
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.errors import UserError
from cascade_jax.models.daily.groups import Groups
from cascade_jax.models.daily.rnn_mas.examples import READ_DAYS, Examples, Table, streams_of
from cascade_jax.models.daily.rnn_mas.joint import Joint
from cascade_jax.models.daily.rnn_mas.network import Network, own_size
from cascade_jax.models.neural import train_for
from cascade_jax.processes.rpp.process import Rpp
from cascade_jax.training import batching, loop
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import NO_ROW, Batch, Weights
from cascade_jax.training.precision import in_float32

_RPP_WIDTH = 16
_RPP_FIELDS = {"train.batch_size": 32, "train.learning_rate": 1e-2, "train.average_decay": 0.99}
_RPP_EPOCHS = 30
_SPARE_ROOM = 1.2
_BLIND_EPOCHS = 4  # The most, where nothing can be held out to say when to stop.
_FINISHING_FRACTION = 0.2  # Of the epochs that were best.
_ROWS_TO_UNLEARN = 500  # After a pre-trained start, this many rows get half the learning rate.

_OWN_CUTS = (0.0, 0.4, 0.6, 0.8)  # Of its window, at which an item is cut to learn from itself.
_OWN_ITEMS = 16
_OWN_STEPS = 12
_OWN_RATE = 0.004


def embedding_rows(groups: Groups, windows: Windows) -> np.ndarray:
    """[rows, 2] the category's and the channel's; NO_ROW for one that training has not seen."""
    memberships = groups.memberships(windows.items)[1:].T
    return np.where(memberships < 0, NO_ROW, memberships)


class Trainer:
    """One run. Its weights' embedding has a row for each group, and a last one of zeros."""

    def __init__(
        self, config: Config, dataset: DailyDataset, groups: Groups, run: loop.Run, start: Any
    ) -> None:
        """Runs the first stage. `start` is a pre-trained `Joint`, or None."""
        train, width = dataset.train, config.model.lstm_width
        if start is not None:
            if start.width != width:
                raise UserError(
                    f"The model at model.pretrained has model.lstm_width={start.width}, not "
                    f"{width}. Give this one the same."
                )
            rate = config.train.learning_rate / (1 + _ROWS_TO_UNLEARN / len(train))
            config = resolve(config, {"train.learning_rate": rate})
        self.config, self.dataset, self.groups = config, dataset, groups
        self.run, self.start = run, start
        process = self._process()
        self.joint = Joint(
            params={"rpp": process.params} if process else {},
            width=width,
            period=min(train.window, READ_DAYS) + train.ahead,
            level=float(np.median(np.log1p(train.all_views.mean(axis=1)))),
            reads_shares=train.known.share_days > 0,
            scales=process.scales if process else None,
            tweets_a_day=float(train.tweets.sizes.max() / train.horizon),
            days=train.horizon,
        )

    def _process(self) -> Rpp | None:
        train, validation = (
            streams_of(x.tweets, x.horizon) for x in (self.dataset.train, self.dataset.validation)
        )
        if not len(train.time):
            return None
        if self.start is not None and self.start.scales is not None:
            return Rpp(self.start.scales, self.start.params["rpp"])
        epochs = min(self.config.train.max_epochs, _RPP_EPOCHS)
        config = resolve(self.config, _RPP_FIELDS | {"train.max_epochs": epochs})
        process = Rpp.initial(train, width=_RPP_WIDTH, seed=config.seed)
        validation = validation if len(validation.time) else train
        return process.fit(train, validation, config, self.run.stage("tweets", "tweets"))[0]

    def _initial(self, examples: Examples) -> Weights:
        inputs = examples.collate(np.array([0]), int(examples.sizes[0])).inputs
        random, params = np.random.default_rng(self.config.seed), self.joint.params
        days = initial_params(self.joint.network, random, inputs, params.get("rpp"))
        days["output"]["kernel"] *= 0.1  # So that it starts near the last week's median.
        if self.start is not None:  # A stream that is new to it begins with no say.
            blank = {n: jax.tree.map(np.zeros_like, x) for n, x in days.items() if n != "reader"}
            known = days | blank | self.start.params["days"]
            days = {name: known[name] for name in days}
        params = params | {"days": days}
        shape = len(self.groups) + 1, own_size(self.joint.width)
        return Weights(params, np.zeros(shape, np.float32) if len(self.groups) > 1 else None)

    def _table(self, windows: Windows) -> Table:
        groups = embedding_rows(self.groups, windows) if len(self.groups) > 1 else None
        return self.joint.table(windows, groups)

    def _task(self, windows: Windows, stream: int, validation: Any = None) -> loop.Task:
        table, seed, weight = self._table(windows), self.config.seed, self.config.model.tweet_loss

        def examples(epoch: int) -> Examples:
            random = np.random.default_rng([seed, epoch, stream])
            return table.draw_epoch(random, tweet_weight=weight)

        def score(outputs: np.ndarray) -> float:
            truth = self.dataset.validation.growth[validation.rows]
            return float(np.abs(np.log1p(validation.totals(outputs)) - np.log1p(truth)).mean())

        slots = math.ceil(self.config.train.batch_size / len(self.run.devices))
        needed = slots * (1 + self.dataset.train.tweets.sizes.mean())
        return loop.Task(
            network=table.network,
            examples=examples,
            validation=validation,
            score=score,
            score_name="log error",
            # The same in every stage, since each capacity is slow to compile.
            capacity=2 ** math.ceil(math.log2(_SPARE_ROOM * needed + 1)),
        )

    def select(self) -> tuple[Weights, History]:
        """Trains until validation, with and without future promotion, says stop."""
        held_out, train = self.dataset.validation, self.config.train
        known = np.repeat(sorted({held_out.known, held_out.past}), len(held_out), axis=0)
        rows = np.arange(len(known)) % len(held_out)
        validation = self._table(held_out).examples(
            rows, held_out.window, share_days=known[:, 0], tweet_days=known[:, 1]
        )
        epochs = train.max_epochs if self.dataset.test_rows.size else _BLIND_EPOCHS
        task = self._task(self.dataset.train, 6, validation)
        if self.start is not None:  # An epoch repeats few rows many times, which would undo it.
            epochs = math.ceil(epochs * len(self.dataset.train) / len(task.examples(0).sizes))
        config = resolve(self.config, {"train.max_epochs": min(train.max_epochs, epochs)})
        return loop.Trainer(task, self._initial(validation), config, self.run.stage("select")).fit()

    def finish(self, weights: Weights, history: History) -> Weights:
        """Goes on for a few epochs with the validation windows too."""
        if not self.dataset.test_rows.size:
            return weights
        epochs = math.ceil(_FINISHING_FRACTION * history.best["epoch"])
        run = self.run.stage(f"finish_{history.best['step']}", "with validation")
        return train_for(epochs, self._task(self.dataset.both, 7), weights, self.config, run)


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


def fit_items(table: Table, params: Any) -> np.ndarray:
    """[rows, own_size] each row's own parameters, learnt from its observed days alone."""
    windows = table.windows
    rows = np.repeat(np.arange(len(windows)), len(_OWN_CUTS))
    cut = np.resize(windows.window * np.array(_OWN_CUTS), len(rows)).astype(int)
    examples, slots = table.examples(rows, cut), _OWN_ITEMS * len(_OWN_CUTS)
    plans = np.pad(np.arange(len(rows)), (0, -len(rows) % slots), constant_values=batching.EMPTY)
    plans = plans.reshape(-1, slots)
    capacities = batching.capacities(batching.nodes_needed(plans[:, None], examples.sizes), 4096)
    parts = [
        np.asarray(_fit_own(table.network, params, examples.collate(plan, int(capacity))))
        for plan, capacity in zip(plans, capacities, strict=True)
    ]
    return np.concatenate(parts)[: len(windows)]
