"""The stages of training RNN-MAS: the RPP alone, then both networks together, then on all data."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.config import Config, resolve
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.errors import UserError
from cascade_jax.models.daily.groups import Groups
from cascade_jax.models.daily.rnn_mas.examples import Examples, streams_of
from cascade_jax.models.daily.rnn_mas.joint import Joint
from cascade_jax.models.daily.rnn_mas.network import own_size
from cascade_jax.models.daily.rnn_mas.training import lesson
from cascade_jax.processes.rpp import network as rpp_network
from cascade_jax.processes.rpp.process import Rpp
from cascade_jax.training import loop
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import NO_ROW, Weights

_RPP_WIDTH = 16
_RPP_FIELDS = {"train.batch_size": 32, "train.learning_rate": 1e-2, "train.average_decay": 0.99}
_RPP_EPOCHS = 30
_SPARE_ROOM = 1.2
_BLIND_EPOCHS = 4  # The most, where nothing can be held out to say when to stop.
_FINISHING_SHARE = 0.2  # Of the epochs that were best.
_ROWS_TO_UNLEARN = 500  # After a pre-trained start, this many rows get half the learning rate.


def embedding_rows(groups: Groups, windows: Windows) -> np.ndarray:
    """[rows, 2] the category's and the channel's; NO_ROW for one that training has not seen."""
    memberships = groups.memberships(windows.items)[1:].T
    return np.where(memberships < 0, NO_ROW, memberships)


class Course:
    """One run. Its weights' embedding has a row for each group, and a last one of zeros."""

    def __init__(
        self,
        config: Config,
        dataset: DailyDataset,
        groups: Groups,
        run: loop.Run,
        start: Joint | None,
    ) -> None:
        self.config, self.dataset, self.groups = config, dataset, groups
        self.run, self.start = run, start
        if start is not None:
            rate = config.train.learning_rate / (1 + _ROWS_TO_UNLEARN / len(dataset.train))
            self.config = resolve(config, {"train.learning_rate": rate})
        width = config.model.lstm_width
        if start is not None and start.width != width:
            raise UserError(
                f"The model at model.pretrained has model.lstm_width={start.width}, not {width}. "
                "Give this one the same."
            )
        self.process = self._pretrained_process()
        self.joint = Joint.blank(
            dataset.train, width=width, scales=self.process.scales if self.process else None
        )

    def _pretrained_process(self) -> Rpp | None:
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
        params, reading = {}, None
        if self.process is not None:
            params["rpp"], places = self.process.params, len(inputs.tweets.day)
            widths = _RPP_WIDTH, rpp_network.MEMORY, rpp_network.CLOCKS
            hidden, memory, clock = (jnp.zeros((places, x)) for x in widths)
            reading = rpp_network.Reading(hidden, hidden, memory, rpp_network.Clocks(clock, clock))
        random = np.random.default_rng(self.config.seed)
        days = initial_params(self.joint.network.layers, random, inputs, reading)
        days["output"]["kernel"] *= 0.1  # So that it starts near the last week's median.
        if self.start is not None:  # A stream that is new to it begins with no say.
            blank = {n: jax.tree.map(np.zeros_like, x) for n, x in days.items() if n != "reader"}
            known = days | blank | self.start.params["days"]
            days = {name: known[name] for name in days}
        params["days"] = days
        shape = len(self.groups) + 1, own_size(self.joint.width)
        return Weights(params, np.zeros(shape, np.float32) if len(self.groups) > 1 else None)

    def _rows(self, windows: Windows) -> np.ndarray | None:
        return embedding_rows(self.groups, windows) if len(self.groups) > 1 else None

    def _task(self, windows: Windows, stream: int, validation: Examples | None) -> loop.Task:
        table, network, groups = self.joint.table(windows), self.joint.network, self._rows(windows)

        def examples(epoch: int) -> Examples:
            random = np.random.default_rng([self.config.seed, epoch, stream])
            return lesson(table, network, groups, random, tweet_weight=self.config.model.tweet_loss)

        def score(outputs: np.ndarray) -> float:
            assert validation is not None
            truth = self.dataset.validation.growth[validation.rows]
            return float(np.abs(np.log1p(validation.totals(outputs)) - np.log1p(truth)).mean())

        return loop.Task(
            network=network,
            examples=examples,
            validation=validation,
            score=score,
            score_name="log error",
            capacity=self._capacity(),
        )

    def _capacity(self) -> int:
        """Room to spare, and the same in every stage, since each capacity is slow to compile."""
        slots = math.ceil(self.config.train.batch_size / len(self.run.devices))
        needed = slots * (1 + self.dataset.train.tweets.sizes.mean())
        return 2 ** math.ceil(math.log2(_SPARE_ROOM * needed + 1))

    def select(self) -> tuple[Weights, History]:
        """Trains until validation, with and without future promotion, says stop."""
        held_out, train = self.dataset.validation, self.config.train
        known = np.repeat(sorted({held_out.known, held_out.past}), len(held_out), axis=0)
        rows, groups = np.arange(len(known)) % len(held_out), self._rows(held_out)
        validation = dataclasses.replace(
            Examples.of(self.joint.table(held_out), self.joint.network, rows),
            share_days=known[:, 0],
            tweet_days=known[:, 1],
            groups=None if groups is None else groups[rows],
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
        epochs = math.ceil(_FINISHING_SHARE * history.best["epoch"])
        run = self.run.stage(f"finish_{history.best['step']}", "with validation")
        config = resolve(self.config, {"train.max_epochs": epochs})
        return loop.Trainer(self._task(self.dataset.both, 7, None), weights, config, run).fit()[0]
