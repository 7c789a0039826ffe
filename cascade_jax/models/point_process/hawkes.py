"""The marked Hawkes process as a forecaster.

The training cascades decide the prior and the marks' distribution. At a forecast, a process is
fitted to each cascade's own events. Its expected growth is the base estimate, and its parameters
are the features, of the prediction layer.
"""

import dataclasses
from typing import Annotated, ClassVar

import numpy as np

from cascade_jax.config import Config, ModelConfig
from cascade_jax.config.models import HawkesConfig, HawkesNConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, Events
from cascade_jax.models.features import questions
from cascade_jax.models.features.prefixes import as_matrix
from cascade_jax.models.interface import Fit
from cascade_jax.models.point_process.layer import Inputs, LayerModel
from cascade_jax.models.stored import Key
from cascade_jax.processes import clock
from cascade_jax.processes.hawkes import fitting, growth, intensity
from cascade_jax.processes.hawkes.fitting import Fitter
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.objective import BRANCHING, CAPACITY, SCALE, Family
from cascade_jax.processes.rates import Rates

_PRIOR_CASCADES = 3000  # The most that the prior is learnt from, within one buffer of events.


def _whole_cascades(dataset: Dataset, blank: float | None, seed: int) -> Histories:
    """A sample of the training cascades, as far as each is recorded."""
    rows = np.random.default_rng(seed).permutation(dataset.unfiltered(dataset.train_rows))
    rows = rows[:_PRIOR_CASCADES]
    end = questions.recorded_ages(dataset, rows)
    sizes = dataset.events.count_before(end, rows)
    kept = slice(max(np.searchsorted(np.cumsum(sizes), CAPACITY), 1))
    return Histories.of(dataset.events.take(rows[kept], sizes[kept]), end[kept], blank)


def choose_fitter(config: Config, dataset: Dataset, *, finite: bool) -> Fitter:
    """Takes the marks' distribution, the clock's tick and the prior from the training part."""
    model, events, marks = config.model, dataset.train.events, None
    if model.marks and events.followers is not None and not np.isnan(events.followers).all():
        marks = Marks.matching(events.followers[events.parent >= 0])
        marks = Marks(model.mark_minimum) if model.mark_minimum else marks
    fitter = Fitter(
        family=Family(kernel=model.kernel, marks=marks, finite=finite),
        prior=fitting.FLAT if model.prior == "none" else fitting.WEAK,
        reference=dataset.window,
        tick=clock.tick_of(events),
    )
    if model.prior == "learnt":
        fitter = fitter.with_learnt_prior(_whole_cascades(dataset, fitter.blank, config.seed))
    return fitter


@dataclasses.dataclass(frozen=True, kw_only=True)
class HawkesModel(LayerModel):
    """Forecasts from all of a cascade's events so far, to any horizon up to the trained one."""

    section: ClassVar[type[ModelConfig]] = HawkesConfig
    finite: ClassVar[bool] = False
    fitter: Annotated[Fitter, Key("generative")]

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        fitter = choose_fitter(config, dataset, finite=cls.finite)
        model = cls(fitter=fitter, oldest_age=dataset.horizon)
        return model.fit_layer(config, dataset, correct=config.model.layer)

    @property
    def tick(self) -> float:
        return self.fitter.tick

    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        histories = Histories.of(cascades.events, cascades.window, self.fitter.blank)
        fits = self.fitter.fit(histories)
        processes, reference = fits.processes, self.fitter.reference
        expected = growth.expected_growth(processes, histories, cascades.horizon)
        base, children = np.log2(expected + 1), growth.direct_children(processes, histories)
        window = np.maximum(cascades.window, reference * questions.YOUNGEST)
        inputs = {
            "base": base,
            "direct children": np.log1p(children),
            "fraction to come": np.log((children + 0.1) / cascades.observed),
            "branching": fits.points[:, BRANCHING],
            "beta": processes.beta,
            "scale": fits.points[:, SCALE] - np.log(window),
            "shape": processes.shape,
            "age": np.log(window / reference),
            "ahead": np.log(np.clip(cascades.horizon / window, 1.0, questions.LONGEST)),
        }
        columns = {"branching_factor": processes.branching_factor} | processes.published()
        if self.fitter.family.finite:
            inputs["spare"] = np.log(processes.population / cascades.observed)
            columns |= {"population": processes.population, "population_known": fits.diagnostic < 0}
        columns |= {"at_bound": fits.at_bound.max(axis=1), "supercritical": fits.supercritical}
        return Inputs(as_matrix(inputs), base), columns

    def rates(
        self, events: Events, window: np.ndarray, latest: np.ndarray, age: np.ndarray
    ) -> Rates:
        """See `PointProcess.rates`.

        A cascade that outgrows its fitted population would have no likelihood at all, so HawkesN
        always keeps one member to spare.
        """
        seen = events.take(np.arange(len(events)), events.count_before(window))
        processes = self.fitter.fit(Histories.of(seen, window, self.fitter.blank)).processes
        histories = Histories.of(events, window, self.fitter.blank)
        return intensity.rates(processes, histories, latest, age, least_spare=1.0)


class HawkesNModel(HawkesModel):
    """The same within a population of limited size, which is fitted too."""

    section = HawkesNConfig
    finite = True
