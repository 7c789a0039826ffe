"""A Hawkes process fitted to each cascade, under settings that the training cascades decide."""

import dataclasses
from typing import Annotated, Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, Events
from cascade_jax.models.features import questions
from cascade_jax.models.features.prefixes import as_matrix
from cascade_jax.models.point_process.layer import Inputs
from cascade_jax.models.stored import INLINE
from cascade_jax.processes import clock
from cascade_jax.processes.hawkes import fitting, growth, intensity
from cascade_jax.processes.hawkes.fitting import Fits, Fitter
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.objective import BRANCHING, CAPACITY, SCALE, Family
from cascade_jax.processes.rates import Rates

_PRIOR_CASCADES = 3000  # The most that the prior is learnt from, within one buffer of events.
_LONGEST = 1e4  # Stands in for an unlimited horizon, as a multiple of the window.


@dataclasses.dataclass(frozen=True)
class Generative:
    """Turns cascades into fitted processes, and those into inputs, columns and intensities."""

    fitter: Annotated[Fitter, INLINE]

    @classmethod
    def choose(cls, config: Config, dataset: Dataset, *, finite: bool) -> Self:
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
        return cls(fitter)

    def fit(self, events: Events, window: np.ndarray) -> tuple[Histories, Fits]:
        """Fits each cascade's events, all of which are younger than its window [cascades]."""
        histories = Histories.of(events, window, self.fitter.blank)
        return histories, self.fitter.fit(histories)

    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        """The prediction layer's inputs, and the columns [cascades] that a forecast adds."""
        histories, fits = self.fit(cascades.events, cascades.window)
        processes, reference = fits.processes, self.fitter.reference
        expected = growth.expected_growth(processes, histories, cascades.horizon)
        guess, children = np.log2(expected + 1), growth.direct_children(processes, histories)
        window = np.maximum(cascades.window, reference * questions.YOUNGEST)
        inputs = {
            "guess": guess,
            "direct children": np.log1p(children),
            "share to come": np.log((children + 0.1) / cascades.observed),
            "branching": fits.points[:, BRANCHING],
            "beta": processes.beta,
            "scale": fits.points[:, SCALE] - np.log(window),
            "shape": processes.shape,
            "age": np.log(window / reference),
            "ahead": np.log(np.clip(cascades.horizon / window, 1.0, _LONGEST)),
        }
        columns = {"branching_factor": processes.branching_factor} | processes.published()
        if self.fitter.family.finite:
            inputs["spare"] = np.log(processes.population / cascades.observed)
            columns |= {"population": processes.population, "population_known": fits.diagnostic < 0}
        columns |= {"at_bound": fits.at_bound.max(axis=1), "supercritical": fits.supercritical}
        return Inputs(as_matrix(inputs), guess), columns

    def rates(
        self, events: Events, window: np.ndarray, latest: np.ndarray, age: np.ndarray
    ) -> Rates:
        """See `PointProcess.rates`.

        A cascade that outgrows its fitted population would have no likelihood at all, so HawkesN
        always keeps one member to spare.
        """
        seen = events.take(np.arange(len(events)), events.count_before(window))
        processes = self.fit(seen, window)[1].processes
        histories = Histories.of(events, window, self.fitter.blank)
        return intensity.rates(processes, histories, latest, age, least_spare=1.0)


def _whole_cascades(dataset: Dataset, blank: float | None, seed: int) -> Histories:
    """A sample of the training cascades, as far as each is recorded."""
    rows = np.random.default_rng(seed).permutation(dataset.unfiltered(dataset.train_rows))
    rows = rows[:_PRIOR_CASCADES]
    end = questions.recorded_ages(dataset, rows)
    sizes = dataset.events.count_before(end, rows)
    kept = slice(max(np.searchsorted(np.cumsum(sizes), CAPACITY), 1))
    return Histories.of(dataset.events.take(rows[kept], sizes[kept]), end[kept], blank)
