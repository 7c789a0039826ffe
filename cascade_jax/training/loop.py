"""The training loop: epochs, validation, early stopping, checkpoints and resumption."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
from etils import epath

from cascade_jax.config import Config
from cascade_jax.errors import UserError
from cascade_jax.training import batching, dispatch, hosts, preemption, scalars
from cascade_jax.training.history import History, segments
from cascade_jax.training.interface import Examples, Network, Weights
from cascade_jax.training.optimizer import Optimizer, State
from cascade_jax.training.progress import Progress
from cascade_jax.training.steps import Devices, replicate, train_program
lazy from cascade_jax.training import checkpoints

_SAVING_SHARE = 0.05

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    """The circumstances of a fit. None of them changes its result beyond rounding.

    Attributes:
        checkpoints: Folder to save to and resume from, or None.
        scalars: Folder for TensorBoard, or None.
        devices: Those of all processes, by default.
        label: Tells this run's lines from others'.
    """

    checkpoints: epath.Path | None = None
    scalars: epath.Path | None = None
    devices: Devices = dataclasses.field(default_factory=lambda: tuple(jax.devices()))
    stop: preemption.Stop = dataclasses.field(default_factory=preemption.Stop)
    label: str = ""

    def stage(self, folder: str, label: str = "") -> Run:
        """One of several trainings in this run, with its files in folders of their own."""
        checkpoints, scalars = (x and x / folder for x in (self.checkpoints, self.scalars))
        label = f"{self.label} {label}".strip()
        return dataclasses.replace(self, checkpoints=checkpoints, scalars=scalars, label=label)

    def refitting(self) -> Run:
        """The run that learns from all the data. Its checkpoints lie beside this one's."""
        beside = self.checkpoints and self.checkpoints.with_name("checkpoints_all")
        return dataclasses.replace(self.stage("all_data", "all data"), checkpoints=beside)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """What to learn.

    Attributes:
        examples: Gives an epoch's training examples, the same number each time.
        validation: The examples to select on, or None to keep the last weights.
        score: Turns their outputs [validation, ...] into a number, the lower the better.
        capacity: Nodes that a device's share of a batch is padded to; by default the cheapest.
    """

    network: Network
    examples: Callable[[int], Examples]
    validation: Examples | None
    score: Callable[[np.ndarray], float]
    score_name: str = "MSLE"
    capacity: int | None = None


class Trainer:
    """One run of a task. Steps depend only on the seed and their number, so a resumed run retraces
    an uninterrupted one."""

    def __init__(self, task: Task, weights: Weights, config: Config, run: Run) -> None:
        self.task, self.config, self.run = task, config, run
        self.optimizer = Optimizer.from_config(config.train)
        self.state: State = self.optimizer.start(weights)
        self.best = self.state.weights()
        self.history = History()
        self._usual_capacity = task.capacity
        examples, schedule = self.plan(0)
        self._planned = {0: (examples, schedule)}
        # Later epochs reuse the first one's shapes.
        self._usual_capacity = task.capacity or int(schedule.capacity.min())
        self.steps_per_epoch = len(schedule)
        self._saved_step, self._saved_at, self._save_seconds = 0, time.monotonic(), 0.1

    def plan(self, epoch: int) -> tuple[Examples, dispatch.Schedule]:
        """An epoch's examples and steps."""
        examples = self.task.examples(epoch)
        sizes = examples.sizes
        batches = batching.plan_epoch(
            sizes, batch_size=self.config.train.batch_size, seed=self.config.seed, epoch=epoch
        )
        plan = batching.share_out(batches, sizes, devices=len(self.run.devices))
        return examples, dispatch.Schedule.of(plan, sizes, self._usual_capacity)

    def steps(self, examples: Examples, schedule: dispatch.Schedule) -> Iterator[np.ndarray]:
        """Advances `state`, and yields the losses [steps] of each dispatch."""
        program = train_program(self.task.network, self.optimizer, self.run.devices)
        self.state = replicate(self.state, self.run.devices)
        batches = schedule.batches(examples, self.run.devices)
        upcoming = next(batches, None)
        while upcoming is not None:
            count = upcoming[1]
            self.state, losses = program(self.state, *upcoming)
            upcoming = next(batches, None)  # Built while the devices work.
            yield np.asarray(losses)[:count]

    def fit(self) -> tuple[Weights, History]:
        """Trains to the end, and returns the weights that did best on validation."""
        self._resume()
        self._write_scalars(latest_only=False)
        max_steps = self.config.train.max_epochs * self.steps_per_epoch
        progress = Progress(
            self.history, max_steps=max_steps, label=self.run.label, score_name=self.task.score_name
        )
        signals = self.run.stop.on_signals() if self.run.checkpoints else contextlib.nullcontext()
        with contextlib.closing(progress), signals:
            while not self.history.finished(self.config.train):
                self._epoch(progress)
            self._save()
        self.run.stop.check()  # A signal may have come during the last save.
        return self.best, self.history

    def _epoch(self, progress: Progress) -> None:
        """Runs what is left of the current epoch, or until the run is finished."""
        history, train = self.history, self.config.train
        clock = time.perf_counter()
        epoch, done = divmod(history.step, self.steps_per_epoch)
        examples, schedule = self._planned.get(epoch) or self.plan(epoch)
        self._planned.clear()
        for first, last in segments(self.steps_per_epoch, train.validations_per_epoch):
            for losses in self.steps(examples, schedule[max(first, done) : last]):
                history.add_steps(epoch, losses, time.perf_counter() - clock)
                self._check_finite(history.loss_total)
                progress.stepped()
                if history.step == epoch * self.steps_per_epoch + last:
                    self._validate()
                    progress.validated()
                self._save_if_due()
                clock = time.perf_counter()
            if history.finished(train):
                return

    def _score(self, weights: Weights) -> float | None:
        task = self.task
        if task.validation is None:
            return None
        outputs = dispatch.predict(task.network, weights, task.validation, self.run.devices)
        return task.score(outputs) if np.isfinite(outputs).all() else math.nan

    def _validate(self) -> None:
        score = self._score(weights := self.state.weights())
        self._check_finite(score or 0.0)
        if self.history.add_validation(score, self.steps_per_epoch, self.task.score_name):
            self.best = jax.tree.map(np.array, weights)  # A copy: the next step overwrites them.
        self._write_scalars(latest_only=True)

    def _write_scalars(self, *, latest_only: bool) -> None:
        if self.run.scalars is not None and hosts.is_leader():
            scalars.write(self.run.scalars, self.history, latest_only=latest_only)

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            kept = f" Checkpoint {self._saved_step} is intact." if self._saved_step else ""
            raise UserError(
                f"The loss is not finite at step {self.history.step}.{kept} Train in a new "
                f"--workdir with a train.learning_rate below {self.config.train.learning_rate}."
            )

    def _resume(self) -> None:
        if self.run.checkpoints is None:
            return
        like = {"state": self.state, "best": self.best}
        if found := checkpoints.restore(self.run.checkpoints, like):
            arrays, self.history = found
            self.state, self.best = arrays["state"], arrays["best"]
            self._saved_step = self.history.step
            self._check_resumed()
            prefix = f"[{self.run.label}] " if self.run.label else ""
            epoch = self.history.step / self.steps_per_epoch
            logger.info(f"{prefix}Resuming at epoch {epoch:.2f}.")

    def _check_resumed(self) -> None:
        """Weights must score about what they did. Those of format 1 have no checksums."""
        if self.history.curve and (now := self._score(self.best)) is not None:
            then = self.history.best["validation_msle"]
            if not now < then + max(abs(then), 1):
                raise UserError(
                    f"Checkpoint {self._saved_step} in {self.run.checkpoints} is damaged: it "
                    f"scored {then:.3g}, and now {now:.3g}. Delete it to resume from before."
                )

    def _save_if_due(self) -> None:
        if self.run.checkpoints is None:
            return
        interval = self.config.train.checkpoint_seconds or self._save_seconds / _SAVING_SHARE
        stopped, due = self.run.stop.agree(time.monotonic() - self._saved_at >= interval)
        if stopped or due:
            self._save()
        if stopped:
            raise stopped

    def _save(self) -> None:
        if self.run.checkpoints is None or self.history.step == self._saved_step:
            return
        # A step can ruin the weights and still have had a finite loss.
        self._check_finite(sum(np.asarray(p).sum() for p in jax.tree.leaves(self.state.params)))
        arrays = {"state": self.state, "best": self.best}
        began = time.monotonic()
        checkpoints.save(self.run.checkpoints, arrays, self.history)
        self._saved_step, self._saved_at = self.history.step, time.monotonic()
        self._save_seconds = self._saved_at - began
