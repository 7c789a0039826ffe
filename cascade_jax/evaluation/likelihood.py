"""How well a point process's intensity accounts for the events after the window."""

import dataclasses
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.ragged import ranges
from cascade_jax.processes import clock
from cascade_jax.processes.rates import Rates


@runtime_checkable
class PointProcess(Protocol):
    """A model that has an intensity. It is scored on likelihood, and its report shows the fit."""

    def rates(
        self, events: Events, window: np.ndarray, latest: np.ndarray, age: np.ndarray
    ) -> Rates:
        """The intensity at points, each given its cascade's events up to `latest` and none since.

        Args:
            events: Each with at least its root. They run past the window.
            window: [cascades] what is fitted to one cascade may use only events before this age.
            latest: [points] index among all events, in any order and with repeats.
            age: [points] at least `events.age[latest]`.
        """


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeldOut:
    """A point process, followed from the window to the horizon.

    Attributes:
        events: Those before the horizon, dithered from the window on.
        window: [cascades].
        end: [cascades] the horizon; without one, the end of the record or else the last event.
        counts: [cascades] events from the window on.
        nll: [cascades] their negative log-likelihood, the closing silence included.
        rescaled: [sum(counts)] the intensity's integral since the window or the event before.
        closing: [cascades] that over the closing silence.
    """

    model: PointProcess
    events: Events
    window: np.ndarray
    end: np.ndarray
    counts: np.ndarray
    nll: np.ndarray
    rescaled: np.ndarray
    closing: np.ndarray

    @classmethod
    def of(
        cls, model: object, events: Events, rows: np.ndarray, window: Any, horizon: float
    ) -> Self | None:
        """Follows cascades [rows] from a window, scalar or [rows].

        Returns None unless the model has an intensity and the source lists the later events.
        """
        if not isinstance(model, PointProcess) or events.final_size is not None:
            return None
        events = events.take(rows, events.count_before(horizon, rows))
        window, last = np.full(len(rows), window, np.float64), events.offsets[1:] - 1
        tick = clock.tick_of(events)
        end = np.full(len(rows), horizon)
        if horizon == np.inf:
            end = np.fmax(np.maximum(events.age[last] + tick, window), events.followed)
        seen = events.count_before(window)
        events = clock.dither(events, tick, window, end, seed=0)

        counts, before = events.sizes - seen, events.offsets[:-1] + seen - 1
        later = ranges(before + 1, counts)
        latest = np.concatenate([later - 1, before, last])
        rates = model.rates(
            events, window, latest, np.concatenate([events.age[later], window, end])
        )
        rescaled, spent, closing = np.split(
            rates.integral.astype(np.float64), [len(later), len(later) + len(rows)]
        )
        # The gap that holds the window counts only from there.
        rescaled[(np.cumsum(counts) - counts)[counts > 0]] -= spent[counts > 0]
        closing -= spent * (counts == 0)
        cascade = np.repeat(np.arange(len(rows)), counts)
        terms = rescaled - rates.log_intensity[: len(later)]
        return cls(
            model=model,
            events=events,
            window=window,
            end=end,
            counts=counts,
            nll=np.bincount(cascade, terms, len(rows)) + closing,
            rescaled=np.maximum(rescaled, 0),
            closing=np.maximum(closing, 0),
        )

    def completed_gaps(self) -> np.ndarray:
        """Ascending rescaled gaps [events, or fewer], which are Exp(1) if the model is right.

        Cascades are joined end to end, so that a closing silence runs on into the next gap. To
        drop those silences would leave too few long gaps.
        """
        silence = np.cumsum(self.closing) - self.closing
        arrivals = np.cumsum(self.rescaled) + np.repeat(silence, self.counts)
        return np.sort(np.diff(arrivals, prepend=0.0))

    def scores(self) -> dict[str, Any]:
        """The `held_out` block of metrics.json; its scores are None if no event came."""
        count, grew = int(self.counts.sum()), self.counts > 0
        if count == 0:
            names = ("nll_per_event", "median_nll_per_event", "rescaling_distance")
            return {"events": 0} | dict.fromkeys(names)
        above = np.arange(1, count + 1) / count + np.expm1(-self.completed_gaps())
        return {
            "events": count,
            "nll_per_event": float(self.nll.sum() / count),
            "median_nll_per_event": float(np.median(self.nll[grew] / self.counts[grew])),
            "rescaling_distance": float(max(above.max(), (1 / count - above).max())),
        }
