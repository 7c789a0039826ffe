"""Finding the cascades that began before an export did, in a file that marks no roots.

There each cascade's first row is taken for its root. If the export cut through cascades that were
under way, their first rows pile up at its beginning. The file shows what such a pile looks like: a
cut at any moment falls in some of the gaps between its events, and each leaves a fragment that
appears when the gap ends.
"""

import numpy as np

from cascade_jax.data.events import Events

_FEWEST_CASCADES = 10
_EXACT = 20_000_000  # Events. With more, gaps are taken to three digits, so that few differ.
_BUSY = 1.2  # How many times their usual rate new cascades may begin at, as at a busy hour.
_LOG_ODDS = 2.0  # The evidence that it takes to call an export cut.
_TOLERATED = 0.005  # The share of fragments that may be expected among the cascades that are kept.
_SPARE = 0.2  # The share of a file that is worth giving up to make that ten times smaller.


def _gaps(events: Events, span: float) -> tuple[np.ndarray, np.ndarray]:
    """The distinct gaps between 0 and `span`, ascending, and how many there are of each."""
    is_rounded = events.offsets[-1] > _EXACT

    def distinct(own: Events) -> tuple[np.ndarray, np.ndarray]:
        gaps = own.gaps()
        if is_rounded:
            fraction, exponent = np.frexp(gaps)
            gaps = np.ldexp(np.rint(fraction * 2**10), exponent - 10)
        return np.unique(gaps[(gaps > 0) & (gaps < span)], return_counts=True)

    gaps, counts = map(np.concatenate, zip(*events.map(distinct), strict=True))
    gaps, which = np.unique(gaps, return_inverse=True)
    return gaps, np.bincount(which, counts)


def doubtful_span(events: Events, end: float) -> float:
    """For how long after the file's first event a seeming start may be a fragment's; 0 if uncut.

    Args:
        events: All have a root and a start.
        end: The moment at which the file stops.
    """
    delay = np.sort(events.start - events.start.min())
    span = end - events.start.min()
    delay = delay[delay <= span]
    gaps, counts = _gaps(events, span)
    if len(delay) < _FEWEST_CASCADES or delay[-1] == 0 or len(gaps) == 0:
        return 0.0
    levels = 1 - np.geomspace(0.9, 0.1 / counts.sum(), 80)
    waits = np.unique(gaps[counts.cumsum().searchsorted(np.ceil(levels * (counts.sum() - 1)) + 1)])
    longer = np.searchsorted(gaps, waits)

    def time_beyond(weights: np.ndarray | float) -> np.ndarray:
        """[waits] by how much the gaps exceed each, in a weighted sum."""
        weights = weights * counts
        count, total = (np.cumsum(x[::-1])[::-1][longer] for x in (weights, weights * gaps))
        return total - waits * count

    # How many cascades would be seen within each wait, and the wait that best tells the two apart.
    new = waits * len(delay) / delay[-1]
    uncut, cut = _BUSY * new, new + (gaps @ counts - time_beyond(1.0)) / span
    log_ratio, seen = np.log(cut / uncut), np.searchsorted(delay, waits)
    divergence = np.where((cut > uncut) & (waits < delay[-1]), cut * log_ratio - (cut - uncut), 0)
    best = divergence.argmax()
    # Poisson's log-likelihood ratio. The first cascade is there in any case.
    evidence = (seen[best] - 1) * log_ratio[best] - (cut[best] - uncut[best])
    # In a short export that says little, but then fragments draw all the first rows early.
    earliness = (0.5 - delay.mean() / delay[-1]) * np.sqrt(12 * len(delay))  # In standard errors.
    if divergence[best] < 1 or evidence < (-_LOG_ODDS if earliness > 2 else _LOG_ODDS):
        return 0.0
    # A long gap is seen only if it fits in the file, so it stands for others that did not.
    to_come = time_beyond(1 / np.maximum(span - gaps, span / 10))
    least, safer = (
        waits[to_come <= share * (len(delay) - seen)].min(initial=waits[-1])
        for share in (_TOLERATED, _TOLERATED / 10)
    )
    return float(np.clip(_SPARE * span, least, safer))
