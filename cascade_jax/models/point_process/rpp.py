"""The recurrent point process as a forecaster.

The process learns the timing of the training cascades' events. A forecast simulates continuations
of each cascade, and the prediction layer corrects the mean of their log2(growth + 1). Training
judges each gap after the true past, but a simulation has only its own past, and can stray.
"""

import dataclasses
import logging
import math

import numpy as np
lazy import pandas as pd

from cascade_jax.config import Config, resolve
from cascade_jax.config.models import RppConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, Events, observe
from cascade_jax.data.messages import Count
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.features import questions
from cascade_jax.models.features.prefixes import as_matrix
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.point_process.layer import Inputs, LayerModel
from cascade_jax.processes import clock
from cascade_jax.processes.hawkes.given import check_number, check_whole, read_seed
from cascade_jax.processes.rates import Rates
from cascade_jax.processes.rpp.network import Clocks
from cascade_jax.processes.rpp.process import Rpp
from cascade_jax.processes.rpp.simulation import MAX_SAMPLES, Plan
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training import loop

_LEAST_CAP = 1000
_LEAST_SPREAD = 0.5  # The simulations know nothing of the model's own error.
_COARSE = 0.01  # A tick from this fraction of the window on is too long for forecasts to ignore.
_FINISHING_FRACTION = 0.2  # Of the best epochs, to go on for with all the data.
_VIEWS = 10_000  # The most random examples for the layer, each of which is simulated.

logger = logging.getLogger("cascade_jax")


def _streams(cascades: Cascades, tick: float = 0.0, seed: int | None = None) -> Streams:
    """With a `tick`, times are dithered."""
    events, end = cascades.events, cascades.window
    if tick:
        events = clock.dither(events, tick, np.zeros(len(end)), end, seed)
    return Streams.of(events, end)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RppModel(LayerModel):
    """`rpp`. Without a `layer`, as earlier releases stored it, it gives the simulations' own mean.

    Attributes:
        largest: The most events in any training cascade.
        tick: The step of the training data's clock, if it is coarse; else 0.
        leaps: Whether a forecast's long simulations leap. Those of earlier releases do not.
    """

    section = RppConfig
    config: Config
    process: Rpp
    largest: int
    tick: float
    leaps: bool = False

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: loop.Run) -> Fit:
        """Learns from the training cascades' whole record up to the horizon."""

        def whole(rows: np.ndarray) -> Cascades:
            rows = dataset.unfiltered(rows)
            return observe(dataset.events, questions.recorded_ages(dataset, rows), np.inf, rows)

        train, validation = whole(dataset.train_rows), whole(dataset.validation_rows)
        process = Rpp.initial(_streams(train), width=config.model.lstm_width, seed=config.seed)
        tick = clock.tick_of(train.events)
        learnt, held_out = (_streams(part, tick, config.seed) for part in (train, validation))
        process, history = process.fit(learnt, held_out, config, run)
        largest = int((dataset.train.observed + dataset.train.growth).max())
        coarse = tick if tick >= _COARSE * dataset.window else 0.0
        model = cls(
            config=config,
            process=process,
            largest=largest,
            oldest_age=dataset.horizon,
            tick=coarse,
            leaps=True,
        )

        def refit(run: loop.Run) -> Model:
            epochs = math.ceil(_FINISHING_FRACTION * history.best["epoch"])
            longer = resolve(config, {"train.max_epochs": epochs})
            streams = _streams(whole(dataset.rows), tick, config.seed)
            stage = run.stage(f"finish_{history.best['step']}")
            finished = dataclasses.replace(
                model, process=process.fit(streams, None, longer, stage)[0]
            )
            again = finished.fit_layer(config, dataset, views=_VIEWS)  # It has errors of its own.
            assert again.refit is not None
            return again.refit(run)

        fit = model.fit_layer(config, dataset, views=_VIEWS)
        return dataclasses.replace(fit, history=history, refit=refit)

    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        """Adds `capped`: whether the cap on events cut any of a cascade's simulations short."""
        plan = Plan(
            horizon=cascades.horizon,
            samples=self.config.model.continuations,
            max_events=np.maximum(self.usual_cap, 2 * cascades.observed),
            seed=self.config.seed,
            leap=self.leaps,
        )
        growth, capped = self.process.growth(_streams(cascades, self.tick), plan)
        log2_growth, size = np.log2(growth + 1.0), np.log2(cascades.observed)
        base, unit = log2_growth.mean(axis=1), self.process.scales.unit
        window = np.maximum(cascades.window, unit * questions.YOUNGEST)
        inputs = {
            "spread": log2_growth.std(axis=1),
            "base": base,
            "size": size,
            "base for each event": base - size,
            "age": np.log(window / unit),
            "ahead": np.log(np.clip(cascades.horizon / window, 1.0, questions.LONGEST)),
        }
        return Inputs(as_matrix(inputs), base), {"capped": capped.any(axis=1)}

    def predict(self, cascades: Cascades) -> Estimate:
        return self._estimate(self.read(cascades)[0])

    def explain(self, cascades: Cascades) -> tuple[Estimate, dict[str, np.ndarray]]:
        inputs, columns = self.read(cascades)
        if count := columns["capped"].sum():
            logger.warning(
                "Warning: cascades for which a simulation reached its cap on events: %s. Their "
                "forecasts are on the low side; see the column `capped`.",
                Count(count),
            )
        return self._estimate(inputs), columns

    def _estimate(self, inputs: Inputs) -> Estimate:
        if self.layer is None:
            return Estimate(inputs.base, np.hypot(inputs.matrix[:, 0], _LEAST_SPREAD, dtype=float))
        return self.layer.predict(*inputs)

    @property
    def usual_cap(self) -> int:
        """The most events that a simulation adds, unless the cascade is outsize already."""
        return max(2 * self.largest, _LEAST_CAP)

    def rates(
        self, events: Events, window: np.ndarray, latest: np.ndarray, age: np.ndarray
    ) -> Rates:
        """The intensity at points; see `likelihood.PointProcess`."""
        clocks = self.process.clocks(Streams.of(events, events.age[events.offsets[1:] - 1]))
        clocks, wait = Clocks(*(x[latest] for x in clocks)), age - events.age[latest]
        return Rates(clocks.log_intensity(wait), clocks.compensator(wait))

    def simulate(
        self,
        followers: float | None = None,
        *,
        cascades: int = 1,
        horizon: float | None = None,
        max_events: int | None = None,
        method: str = "thinning",
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """Simulates cascades from one seed, whose `followers` are the usual number if None.

        Args:
            horizon: In the unit of the training data. By default the trained one.
            max_events: The most that may follow the seed. By default `usual_cap`.
            method: "thinning", or "exact", which is faster and has the same distribution.

        Returns:
            An event table `cascade,time,followers,capped`, seeds included.
        """
        horizon = self.oldest_age if horizon is None else horizon
        max_events = self.usual_cap if max_events is None else max_events
        check_number("The horizon, in the training data's unit,", horizon, infinite=True)
        check_number("followers", 0 if followers is None else followers, inclusive=True)
        cascades, seed = check_whole("cascades", cascades, 1), read_seed(seed)
        max_events = check_whole("max_events", max_events, 1)
        if cascades > MAX_SAMPLES:
            raise UserError(
                f"One call simulates at most {MAX_SAMPLES:,} cascades, not {cascades:,}. "
                "Call again with another seed."
            )
        first = Streams.seeds(np.array([np.nan if followers is None else followers]))
        plan = Plan(
            horizon=horizon, max_events=max_events, samples=cascades, method=method, seed=seed
        )
        whole, capped = self.process.simulate(first, plan)
        if capped.any():
            logger.warning(
                f"Warning: {capped.sum():,} of {cascades:,} simulated cascades reached the cap of "
                f"{max_events:,} events. Raise max_events to follow them further."
            )
        columns = {"cascade": whole.stream, "time": whole.time, "followers": whole.followers}
        return pd.DataFrame(columns | {"capped": capped[whole.stream]})
