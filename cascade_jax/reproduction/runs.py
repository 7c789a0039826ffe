"""Making a plan's runs. The events are read once, and the trees fitted once for each split."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from etils import epath

from cascade_jax.config import Config, flatten
from cascade_jax.data.dataset import Dataset, load_dataset, make_dataset
from cascade_jax.errors import UserError
from cascade_jax.pipeline import experiment, sweep
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reproduction.plan import MAIN, Plan, Trial
from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir

# Written last, so it marks a run as finished. It holds the run's settings and its test forecasts.
_OUTCOME = "outcome.npz"
# Slowest first, so that no core is left waiting at the end. Other models follow.
_SLOWEST = ("cascn", "deepcas", "forecaster", "deephawkes", MAIN)

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A run's metrics.json, and its forecasts [test] of log2(growth + 1)."""

    metrics: dict[str, Any]
    forecast: np.ndarray


@dataclasses.dataclass(frozen=True)
class Runs:
    """A plan, with its data by window and seed, and the folder that holds its workdirs."""

    plan: Plan
    datasets: dict[tuple[str, int], Dataset]
    folder: epath.Path

    @classmethod
    def prepare(cls, plan: Plan, path: epath.Path) -> Self:
        """Reads and splits the data."""
        datasets: dict[tuple[str, int], Dataset] = {}
        with _without_repeats():
            for window, seed in itertools.product(plan.windows, plan.seeds):
                config = plan.config_of(Trial(window, "constant", seed))
                if not datasets:
                    first = datasets[window, seed] = load_dataset(config)
                elif seed == plan.seeds[0] or config.data.split == "random":
                    datasets[window, seed] = make_dataset(first.events, config, first.global_graph)
                else:
                    datasets[window, seed] = datasets[window, plan.seeds[0]]
        if plan.published and not plan.published.covers(first.events):
            logger.info(f"This is not the whole {plan.published.title} set: no published values.")
            plan = dataclasses.replace(plan, published=None)
        return cls(plan, datasets, path / ("quick" if plan.quick else "runs"))

    @property
    def by_window(self) -> dict[str, Dataset]:
        """The data of the first seed. Other seeds only split the same cascades differently."""
        return {x: self.datasets[x, self.plan.seeds[0]] for x in self.plan.windows}

    def dataset(self, trial: Trial) -> Dataset:
        return self.datasets[trial.window, trial.seed]

    def workdir(self, trial: Trial) -> Workdir:
        return Workdir(self.folder / trial.name)

    def finish(self) -> dict[Trial, Outcome]:
        """Makes or resumes the runs that are not finished, and returns the outcomes of all."""
        trials = self.plan.trials()
        outcomes = {x: found for x in trials if (found := self._finished(x))}
        logger.info(f"{len(trials)} runs, of which {len(outcomes)} are finished.")

        def make(trial: Trial, **options: Any) -> None:
            outcomes[trial] = self._make(trial, options)
            score = outcomes[trial].metrics["test_msle"]
            logger.info(f"Finished {len(outcomes)}/{len(trials)}: {trial.name}, MSLE {score:.3f}")

        waiting = sorted((x for x in trials if x not in outcomes), key=self._priority)
        for trees in (True, False):  # The others take their baselines from the trees' runs.
            stage = [x for x in waiting if (x.model == "trees") == trees]
            sweep.run_all({x.name: functools.partial(make, x) for x in stage})
        return {x: outcomes[x] for x in trials}

    def _priority(self, trial: Trial) -> tuple[int, int, float]:
        rank = _SLOWEST.index(trial.model) if trial.model in _SLOWEST else len(_SLOWEST)
        # A quick run is mostly compilation, which two seeds side by side would both pay for.
        return trial.seed * self.plan.quick, rank, -self.dataset(trial).window

    def _finished(self, trial: Trial) -> Outcome | None:
        """The outcome of a run with these settings and data. Refuses another run's folder."""
        workdir, config = self.workdir(trial), self.plan.config_of(trial)
        fingerprint = self.dataset(trial).fingerprint
        workdir.check_owner(config, fingerprint)
        try:
            stored = archive.read(workdir.path / _OUTCOME)
            metrics = workdir.read_metrics()
        except FileNotFoundError, archive.Damaged, UserError:
            return None
        same = (
            stored["fingerprint"] == fingerprint
            and stored["test_msle"] == metrics.get("test_msle")  # `train` may have gone on.
            and flatten(stored["config"]).items() >= _training_fields(config).items()
            and workdir.model_file.exists()
        )
        return Outcome(metrics, stored["forecast"]) if same else None

    def _make(self, trial: Trial, options: dict[str, Any]) -> Outcome:
        workdir, config = self.workdir(trial), self.plan.config_of(trial)
        dataset, baselines = self.dataset(trial), None
        if trial.model != "trees":
            trees = self.workdir(Trial(trial.window, "trees", trial.seed))
            baselines = Trained.read(trees, baselines=True).baselines
        metrics = experiment.train(
            config, workdir.path, dataset=dataset, baselines=baselines, **options
        )
        forecast = Trained.read(workdir).model.predict(dataset.test).mean
        stored = {"config": _training_fields(config), "fingerprint": dataset.fingerprint}
        scored = {"test_msle": metrics["test_msle"], "forecast": forecast}
        archive.write(workdir.path / _OUTCOME, stored | scored)
        return Outcome(metrics, forecast)


def _training_fields(config: Config) -> dict[str, Any]:
    """The fields that bear on a result. The data is known by its fingerprint instead."""
    free = ("data.", "train.checkpoint_seconds", "train.refit")
    return {x: value for x, value in flatten(config).items() if not x.startswith(free)}


@contextlib.contextmanager
def _without_repeats() -> Iterator[None]:
    """Logs each message once, since every window and seed would repeat the same warnings."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
