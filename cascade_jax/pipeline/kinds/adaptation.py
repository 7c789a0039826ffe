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
    """Each `Trained` to ask, `which` [forecasts] of them answers, and what users should know.

    The `events` are the input's, with their context.
    """

    events: Events
    models: list[Any]
    which: np.ndarray
    warning: str = ""


def serving(
    trained: Any,
    events: Events,
    in_context: Callable[[np.ndarray, np.ndarray], Events],
    rows: np.ndarray,
    cut: np.ndarray,
    *,
    adapt: bool,
    **trust: Any,
) -> Serving:
    """For cascades `rows` [forecasts], which are seen to an age of `cut` [forecasts].

    Args:
        events: All of the input, in the model's unit.
        in_context: Gives them their context, given the cascades and ages that are checked.
        adapt: Whether a stored model may be checked, and go on adapting.
        trust: As in `context.attach`.
    """
    scope, peers, none = trained.scope, _Peers(events, **trust), (rows[:0], cut[:0])
    if len(rows) == 0 or scope.horizon == np.inf or not (adapt or trained.is_packaged):
        return Serving(in_context(*none), [trained], np.zeros(len(rows), bool))
    focus = min(scope.horizon, WINDOWS * scope.window) if trained.is_packaged else scope.horizon
    ladder = functools.cache(lambda: peers.ladder(focus))

    def adapted(model: Pretrained, some: np.ndarray, *, is_stored: bool = True) -> Pretrained:
        oldest = trained.model.oldest_age if isinstance(trained.model, AnyAge) else scope.window
        moments = peers.moments(rows[some], np.minimum(cut[some], oldest))
        shown = ladder()
        if is_stored and len(shown.rows):  # What it has learnt from must not count twice.
            cascades, cascade = np.unique(shown.rows, return_inverse=True)
            learnt = scope.learnt.among(events, cascades, scope.window, scope.horizon)
            shown = shown.take(~learnt[cascade])
        return model.adapted(events, shown, moments)

    if trained.is_packaged or len(events) < _FEWEST:
        known, factor = in_context(*none), np.ones(len(rows))
    else:
        checked, spans, which = _checks(trained, peers, evidence.moments_of(events, rows, cut))
        known = in_context(checked.rows, checked.age)
        error = _errors(trained.model, known, checked)
        factors = [_factor(scope, events, ladder, checked.take(x), error[x]) for x in spans]
        factor = np.array(factors)[which]
    is_off, model = factor != 1, trained.model
    if isinstance(model, Pretrained):
        model = adapted(model, ~is_off, is_stored=not trained.is_packaged)
    elif isinstance(getattr(model, "packaged", None), Pretrained) and model.share >= 0.5:
        model = dataclasses.replace(model, packaged=adapted(model.packaged, ~is_off))
    own = dataclasses.replace(trained, model=model)
    if not is_off.any():
        return Serving(known, [own], is_off)
    warning = (
        "This input is unlike the training data. For its older cascades the model forecasts "
        f"{np.median(factor[is_off]):.3g} times the true growth, so {is_off.sum():,} of "
        f"{len(rows):,} forecasts come from the packaged model, adapted to the input. Train on "
        "data like it, or add --adapt=false to keep the model's own."
    )
    logger.warning(f"Warning: {warning}")
    model = adapted(Pretrained.packaged(scope.horizon, events.tick), is_off, is_stored=False)
    stand_in = dataclasses.replace(trained, model=model, calibrations={(): Packaged.read().errors})
    return Serving(known, [own, stand_in], is_off, warning)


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
        ends, which = np.unique(shown.horizon, return_inverse=True)
        stated = self.age or 0
        proven = events.first_moment(np.maximum(0.75 * ends, stated * (ends > stated)))
        moment = np.maximum(shown.moment, np.nextafter(proven, np.inf)[which])
        return shown._replace(moment=moment).take(np.argsort(moment, kind="stable"))


def _checks(
    trained: Any, peers: _Peers, moments: np.ndarray
) -> tuple[Evidence, list[slice], np.ndarray]:
    """The examples to check a stored model on, runs of them, and which run [moments] each knew."""
    scope, model, data, events = trained.scope, trained.model, trained.config.data, peers.events
    ends, size = [scope.horizon], events.size_before(scope.window, np.arange(len(events)))
    if isinstance(model, AnyAge):
        ends += [x for x in scope.window * np.array([3, 9]) if x < min(ends[0], model.oldest_age)]
    is_sized = (size >= data.min_observed) & (size <= (data.max_observed or np.inf))
    rows = evidence.in_order(events, np.flatnonzero(is_sized))
    shown = peers.gather(rows, [(scope.window, end) for end in ends], scope.horizon)
    counts, which = np.unique(shown.known_by(moments, _PRECISION), return_inverse=True)
    runs = [np.arange(max(x - _CHECKED, 0), x) for x in counts]
    runs = [x if len(np.unique(shown.rows[x])) >= _FEWEST else x[:0] for x in runs]
    needed = np.unique(np.concatenate(runs))
    firsts = needed.searchsorted(counts - list(map(len, runs)))
    spans = [slice(first, first + len(x)) for first, x in zip(firsts, runs, strict=True)]
    return shown.take(needed), spans, which


def _errors(model: Any, events: Events, examples: Evidence) -> np.ndarray:
    """[examples] in log2(growth + 1)."""

    def estimate(own: Events, rows: np.ndarray, age: np.ndarray, end: np.ndarray) -> np.ndarray:
        return model.predict(observe(own, age, end, rows)).mean

    if len(examples.rows) == 0:
        return np.zeros(0)
    return events.each(estimate, *examples[:3], label="Checking") - examples.log2_growth


def _factor(
    scope: Any, events: Events, ladder: Callable[[], Evidence], some: Evidence, error: np.ndarray
) -> float:
    """The typical factor by which a model's `error` [some] proves it far off, or else 1."""
    if len(error) == 0 or abs(error.mean()) < np.log2(_FAR_OFF):
        return 1.0
    known = ladder().take(slice(np.searchsorted(ladder().moment, some.moment[-1], "right")))
    rival = Pretrained.packaged(scope.horizon, events.tick).settled(events, known)
    ours, theirs = error**2, np.square(_errors(rival, events, some))
    gain = np.bincount(np.unique(some.rows, return_inverse=True)[1], ours - theirs)
    is_sure = gain.mean() > _SURE * gain.std() / np.sqrt(len(gain) - 1)
    return 2 ** error.mean() if is_sure and ours.sum() > _FAR_OFF * theirs.sum() else 1.0
