"""The marked Hawkes process as a model: a fit to each cascade, then the prediction layer."""

import dataclasses
from typing import ClassVar

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import HawkesConfig, HawkesNConfig, ProcessConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, Events
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.point_process import layer
from cascade_jax.models.point_process.generative import Generative
from cascade_jax.models.point_process.layer import Layer
from cascade_jax.processes.rates import Rates


@dataclasses.dataclass(frozen=True)
class HawkesModel(Model):
    """Forecasts from all of a cascade's events so far, to any horizon up to the trained one."""

    section: ClassVar[type[ProcessConfig]] = HawkesConfig
    generative: Generative
    layer: Layer
    oldest_age: float
    finite: ClassVar[bool] = False

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        """Learns the prior, then the layer."""
        generative = Generative.choose(config, dataset, finite=cls.finite)
        return layer.fit(
            config,
            dataset,
            lambda cascades: generative.read(cascades)[0],
            lambda found: cls(generative, found, dataset.horizon),
            correct=config.model.layer,
        )

    @property
    def tick(self) -> float:
        """See `AnyAge`."""
        return self.generative.fitter.tick

    def explain(self, cascades: Cascades) -> tuple[Estimate, dict[str, np.ndarray]]:
        """Estimates growth, and gives the fitted parameters."""
        inputs, columns = self.generative.read(cascades)
        return self.layer.predict(inputs), columns

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates each cascade's growth from its own window to its own horizon."""
        return self.explain(cascades)[0]

    def rates(
        self, events: Events, window: np.ndarray, latest: np.ndarray, age: np.ndarray
    ) -> Rates:
        """See `PointProcess.rates`."""
        return self.generative.rates(events, window, latest, age)


class HawkesNModel(HawkesModel):
    """The same within a population of limited size, which is fitted too."""

    section = HawkesNConfig
    finite = True
