"""The packaged model as a `Model` of cascades, with what it has learnt of a domain."""

import dataclasses
import functools
import pathlib
from typing import Any, NamedTuple, Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import PretrainedConfig
from cascade_jax.data import context
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, Events
from cascade_jax.data.ragged import ranges
from cascade_jax.evaluation.calibration import ErrorModel
from cascade_jax.evaluation.distribution import Estimate, as_count
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.features.reasons import LEAST_GROWTH, Reasons
from cascade_jax.models.features.summaries import TIMING
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.pretrained import curves, evidence, network
from cascade_jax.models.pretrained.evidence import Evidence

WEIGHTS = pathlib.Path(__file__).with_name("weights.npz")
_LATEST = 12_000  # Examples that are adapted to, which bounds the time and follows drift.
_PRECISION = 7  # The fit is renewed when the evidence has grown by about 2**-this.
_FEWEST = 3  # Cascades, since the network has read a cascade's own past already.
_TRUST = 0.3  # Real cascades say less of their domain than simulated ones, which fit the prior.
_AT_ONCE = 4096


class Packaged(NamedTuple):
    """What `python -m cascade_jax.pretrain` makes: the network, and its errors in simulation."""

    params: network.Params
    errors: ErrorModel

    def write(self, file: Any) -> None:
        errors = {x: getattr(self.errors, x) for x in ("limits", "center", "weights")}
        np.savez(file, **self.params, **errors)

    @classmethod
    @functools.cache
    def read(cls, path: pathlib.Path = WEIGHTS) -> Self:
        with np.load(path) as file:
            params = dict(file)
        errors = {x: params.pop(x) for x in ("limits", "center", "weights")}
        return cls(params, ErrorModel(window=None, reached=None, doubt=0.0, **errors))


@dataclasses.dataclass(frozen=True)
class Pretrained(Model):
    """`pretrained`. It keeps its own copy of the network, so a later release changes nothing.

    Attributes:
        moments: [fits - 1] ascending, from which each fit but the first holds.
        posteriors: [fits, BASIS, BASIS + 1] as `network.posterior` gives them.
    """

    section = PretrainedConfig
    params: network.Params
    oldest_age: float
    tick: float
    moments: np.ndarray
    posteriors: np.ndarray

    @classmethod
    def packaged(cls, horizon: float, tick: float) -> Self:
        """Knowing nothing of the domain."""
        prior = np.eye(network.BASIS, network.BASIS + 1)[None]
        return cls(Packaged.read().params, horizon, tick, np.zeros(0), prior)

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> Self:
        """Adapted to cascades [rows], for good."""
        events, window, horizon = dataset.events, dataset.window, dataset.horizon
        rows = evidence.in_order(events, dataset.unfiltered(rows)[-_LATEST:])
        if horizon == np.inf:
            horizon = max(float(events.age.max()) * 1.001, 2 * window)
        rungs = [*evidence.ladder(events, len(rows), horizon), (window, horizon)]
        if events.final_size is not None:  # Prepared files give one size after their window.
            rungs = [(window / 4, window), (window / 2, horizon), (window, horizon)]
        shown = evidence.gather(events, rows, rungs, horizon, dataset.reach(rows))
        return cls.packaged(horizon, events.tick).settled(events, shown)

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        trial = cls.of(dataset, dataset.train_rows).predict(dataset.validation)
        return Fit(
            cls.of(dataset, np.append(dataset.train_rows, dataset.validation_rows)),
            lambda _: {(): Packaged.read().errors},
            msle(trial.mean, dataset.validation.log2_growth),
            refit=lambda _: cls.of(dataset, dataset.rows),
        )

    def adapted(self, events: Events, shown: Evidence, moments: np.ndarray) -> Self:
        """For forecasts at some `moments`: what it knows, and the latest evidence known by each."""
        ends = np.unique(shown.known_by(moments, _PRECISION))
        firsts = np.sort(np.unique(shown.rows, return_index=True)[1])
        ends = ends[ends > np.append(firsts, [len(shown.rows)] * _FEWEST)[_FEWEST - 1]]
        starts = np.maximum(ends - _LATEST, 0)
        edges = np.union1d(starts, ends)
        # Examples between two edges are read once, and only if some fit spans them.
        read = np.flatnonzero(np.searchsorted(starts, edges) > np.searchsorted(ends, edges))
        sizes = edges[read] - edges[read - 1]
        some, block = shown.take(ranges(edges[read - 1], sizes)), np.repeat(read, sizes)
        sums = np.zeros((len(edges), *self.posteriors.shape[1:]))
        for _, found in events.map_rows(self._products, *some[:4], block, label="Adapting"):
            for index, products in found.items():
                sums[index] += products
        sums = np.cumsum(sums, axis=0)
        found = sums[np.searchsorted(edges, ends)] - sums[np.searchsorted(edges, starts)]
        found = _TRUST * found + network.products_of(self.posteriors[0])
        posteriors = np.concatenate([self.posteriors[:1], network.posterior(found)])
        return dataclasses.replace(self, moments=shown.moment[ends - 1], posteriors=posteriors)

    def _products(self, events: Events, *examples: np.ndarray) -> dict[int, np.ndarray]:
        """By block, for the first four columns of `Evidence` and each one's block, ascending."""
        found: dict[int, np.ndarray] = {}
        for first in range(0, len(examples[0]), _AT_ONCE):
            *asked, truth, block = (x[first : first + _AT_ONCE] for x in examples)
            outputs = self._outputs(events, *asked)
            for index in np.unique(block):
                own = slice(*block.searchsorted([index, index + 1]))
                found[index] = found.get(index, 0) + outputs.take(own).products(truth[own])
        return found

    def settled(self, events: Events, shown: Evidence) -> Self:
        """Adapted to all the evidence, whatever the moment."""
        last = self.adapted(events, shown, np.array([np.inf])).posteriors[-1:]
        return dataclasses.replace(self, moments=np.zeros(0), posteriors=last)

    @functools.cached_property
    def _params(self) -> network.Params:
        return {name: x.astype(np.float64) for name, x in self.params.items()}

    def _outputs(
        self, events: Events, *examples: np.ndarray, hidden: bool = False
    ) -> network.Outputs:
        """For the `rows`, `age` and `horizon` of `curves.features`."""
        found = []
        for first in range(0, len(examples[0]), _AT_ONCE):
            rows, age, horizon = (x[first : first + _AT_ONCE] for x in examples)
            features = curves.features(events, rows, age, horizon, hidden).astype(np.float64)
            found.append(network.apply(self._params, features))
        return network.Outputs(*map(np.concatenate, zip(*found, strict=True)))

    def _estimates(
        self, cascades: Cascades, *, hidden: bool = False
    ) -> tuple[np.ndarray, Estimate]:
        """The mean [cascades] for an unknown domain, and the adapted estimate."""
        events, rows = cascades.events, np.arange(len(cascades))
        furthest = np.maximum(self.oldest_age, 2 * cascades.window)
        horizon = np.where(cascades.horizon == np.inf, furthest, cascades.horizon)
        outputs = self._outputs(events, rows, cascades.window, horizon, hidden=hidden)
        moments = evidence.moments_of(events, rows, cascades.window)
        fit = np.searchsorted(self.moments, moments, side="right")
        order, found = np.argsort(fit), np.zeros((2, len(rows)))
        for some in np.split(order, np.flatnonzero(np.diff(fit[order])) + 1):
            found[:, some] = outputs.take(some).adapted(self.posteriors[fit[some[0]]])
        return outputs.mean, Estimate(np.maximum(found[0], 0), found[1])

    def predict(self, cascades: Cascades) -> Estimate:
        return self._estimates(cascades)[1]

    def usual(self, cascades: Cascades) -> np.ndarray:
        """[cascades] the mean, from the age and the size alone."""
        return self._estimates(cascades, hidden=True)[1].mean

    def reasons(self, cascades: Cascades) -> Reasons:
        anywhere, here = self._estimates(cascades, hidden=True)
        means = [anywhere, here.mean, self.predict(cascades).mean]
        usual, adapted, own = np.maximum(as_count(np.array(means)), LEAST_GROWTH)
        return Reasons(usual, {context.RECENT: adapted / usual, TIMING: own / adapted})
