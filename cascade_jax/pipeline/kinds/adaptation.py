"""Which model answers for some cascades, given what else the input shows.

The packaged model adapts to the input, also where it is most of a stored one. A stored model is
checked against the input's older cascades, and where it is far off the packaged model answers in
its place. All this uses only what was known at the moment of each forecast.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.data.events import Events, observe
from cascade_jax.models.interface import AnyAge
from cascade_jax.models.pretrained import evidence
from cascade_jax.models.pretrained.evidence import Evidence
from cascade_jax.models.pretrained.model import Packaged, Pretrained

WINDOWS = 24  # In the horizon that the packaged model adapts for, where none is stated.
_CHECKED = 256  # The latest examples that a stored model is checked on.
_PRECISION = 3  # The check is renewed when they have grown by about 2**-this.
_FEWEST = 10  # Cascades among them.
_FAR_OFF = 1.6  # As a factor on growth + 1. Its MSLE must also be that much above the stand-in's.
_SURE = 3.0  # Standard errors.

logger = logging.getLogger("cascade_jax")


class Serving(NamedTuple):
    """Each `Trained` to ask, with the positions that it answers for, and what users should know."""

    models: list[tuple[Any, np.ndarray]]
    warning: str = ""


def serving(
    trained: Any, events: Events, rows: np.ndarray, cut: np.ndarray, *, adapt: bool, **trust: Any
) -> Serving:
    """For cascades `rows` [forecasts], which are seen to an age of `cut` [forecasts].

    Args:
        events: All of the input, in the model's unit.
        adapt: Whether a stored model may be checked, and go on adapting.
        trust: As in `context.attach`.
    """
    scope, everyone, peers = trained.scope, np.arange(len(rows)), _Peers(events, **trust)
    if len(rows) == 0 or scope.horizon == np.inf or not (adapt or trained.is_packaged):
        return Serving([(trained, everyone)] * bool(len(rows)))
    focus = min(scope.horizon, WINDOWS * scope.window) if trained.is_packaged else scope.horizon
    ladder = functools.cache(lambda: peers.ladder(focus))

    def adapted(model: Pretrained, some: np.ndarray, *, is_stored: bool = True) -> Pretrained:
        oldest = trained.model.oldest_age if isinstance(trained.model, AnyAge) else scope.window
        moments = peers.moments(rows[some], np.minimum(cut[some], oldest))
        shown = ladder()
        if is_stored and len(shown.rows):  # What it has learnt from must not count twice.
            cascades, cascade = np.unique(shown.rows, return_inverse=True)
            learnt = scope.learnt.among(observe(events, scope.window, scope.horizon, cascades))
            shown = shown.take(~learnt[cascade])
        return model.adapted(events, shown, moments)

    factor = np.ones(len(rows))
    if not trained.is_packaged and len(events) >= _FEWEST:
        factor = _factors(trained, peers, ladder, evidence.moments_of(events, rows, cut))
    own, off, model = np.flatnonzero(factor == 1), np.flatnonzero(factor != 1), trained.model
    if isinstance(model, Pretrained):
        model = adapted(model, own, is_stored=not trained.is_packaged)
    elif isinstance(getattr(model, "packaged", None), Pretrained) and model.share >= 0.5:
        model = dataclasses.replace(model, packaged=adapted(model.packaged, own))
    models = [(dataclasses.replace(trained, model=model), own)] * bool(len(own))
    if len(off) == 0:
        return Serving(models)
    warning = (
        "This input is unlike the training data. For its older cascades the model forecasts "
        f"{np.median(factor[off]):.3g} times the true growth, so {len(off):,} of {len(rows):,} "
        "forecasts come from the packaged model, adapted to the input. Train on data like it, or "
        "add --adapt=false to keep the model's own."
    )
    logger.warning(f"Warning: {warning}")
    model = adapted(Pretrained.packaged(scope.horizon, events.tick), off, is_stored=False)
    stand_in = dataclasses.replace(trained, model=model, calibrations={(): Packaged.read().errors})
    return Serving([*models, (stand_in, off)], warning)


@dataclasses.dataclass(frozen=True)
class _Peers:
    """The cascades of an input, as evidence. `silent` and `age` are those of `context.attach`."""

    events: Events
    silent: bool = False
    age: float | None = None

    def moments(self, rows: np.ndarray, cut: np.ndarray) -> np.ndarray:
        """[rows] those of forecasts, which for totals are made as of the last reading."""
        return evidence.moments_of(self.events, rows, self.events.known_to(cut, rows))

    def ladder(self, horizon: float) -> Evidence:
        rows = evidence.in_order(self.events, np.arange(len(self.events)))
        return self.gather(rows, evidence.ladder(self.events, len(rows), horizon), horizon)

    def gather(self, rows: np.ndarray, rungs: Iterable[evidence.Rung], horizon: float) -> Evidence:
        """As `evidence.gather`, but an export's cascades may have been cut at some age.

        They would seem to have died there. So growth to an age counts only from the moment at
        which the input shows an event at three quarters of that age, and beyond any stated `age`.
        """
        events, endless = self.events, np.full(len(rows), np.inf)
        if events.total is not None:  # Readings say for themselves how far they go.
            return evidence.gather(events, rows, rungs, horizon, endless)
        if not self.silent:
            return evidence.gather(events, rows, rungs, horizon, events.followed[rows])
        shown = evidence.gather(events, rows, rungs, horizon, endless)
        moment, when = shown.moment.copy(), evidence.moments_of(events, events.row, events.age)
        for end in np.unique(shown.horizon):
            least = max(0.75 * end, self.age if self.age and end > self.age else 0)
            proven = np.nextafter(when[events.age >= least].min(initial=np.inf), np.inf)
            np.maximum(moment, proven, out=moment, where=shown.horizon == end)
        return shown._replace(moment=moment).take(np.argsort(moment, kind="stable"))


def _factors(
    trained: Any, peers: _Peers, ladder: Callable[[], Evidence], moments: np.ndarray
) -> np.ndarray:
    """[moments] the typical factor by which a stored model had proved far off, or else 1."""
    scope, model, data, events = trained.scope, trained.model, trained.config.data, peers.events
    ends, size = [scope.horizon], events.size_before(scope.window, np.arange(len(events)))
    if isinstance(model, AnyAge):
        ends += [x for x in scope.window * np.array([3, 9]) if x < min(ends[0], model.oldest_age)]
    is_sized = (size >= data.min_observed) & (size <= (data.max_observed or np.inf))
    rows = evidence.in_order(events, np.flatnonzero(is_sized))
    shown = peers.gather(rows, [(scope.window, end) for end in ends], scope.horizon)

    def factor(some: Evidence) -> float:
        cascades, cascade = np.unique(some.rows, return_inverse=True)
        if len(cascades) < _FEWEST:
            return 1.0
        seen = observe(events, some.age, some.horizon, some.rows)
        error = model.predict(seen).mean - some.log2_growth
        if abs(error.mean()) < np.log2(_FAR_OFF):
            return 1.0
        known = ladder().take(slice(np.searchsorted(ladder().moment, some.moment[-1], "right")))
        rival = Pretrained.packaged(scope.horizon, events.tick).settled(events, known)
        ours, theirs = error**2, np.square(rival.predict(seen).mean - some.log2_growth)
        gain = np.bincount(cascade, ours - theirs)
        is_sure = gain.mean() > _SURE * gain.std() / np.sqrt(len(gain) - 1)
        return 2 ** error.mean() if is_sure and ours.sum() > _FAR_OFF * theirs.sum() else 1.0

    counts, which = np.unique(shown.known_by(moments, _PRECISION), return_inverse=True)
    return np.array([factor(shown.take(slice(max(x - _CHECKED, 0), x))) for x in counts])[which]
