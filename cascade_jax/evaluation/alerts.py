"""Alerts by a cut-off on a score: what they catch, how early, and at what cost.

Each cascade is scored at some *checks* before it reaches a threshold, if it ever does. Its *alert*
is the first check whose score is at least the cut-off. An alert about a cascade that goes on to
reach the threshold has *caught* it, and any other is a *false alarm*.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from cascade_jax.data.context.ledger import pairs

_CUTOFFS = 100  # A long list is thinned to a few times as many.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """A way to score cascades, beside what became of them.

    Attributes:
        row: [checks] ascending indices into the cascades.
        moment: [checks] ascending within a cascade.
        score: [checks] never negative. No cut-off alerts on 0.
        reached_at: [cascades] NaN for those that did not reach the threshold.
        step: The least difference between two scores.
    """

    row: np.ndarray
    moment: np.ndarray
    score: np.ndarray
    reached_at: np.ndarray
    step: float = 1.0

    def within(self, checks: np.ndarray, reached: np.ndarray) -> Rule:
        """For part of the history: its `checks` [checks], and those `reached` [cascades] in it."""
        own = {name: getattr(self, name)[checks] for name in ("row", "moment", "score")}
        return dataclasses.replace(
            self, reached_at=np.where(reached, self.reached_at, np.nan), **own
        )

    @functools.cached_property
    def _highest(self) -> np.ndarray:
        """[checks + 1] ascending `pairs` of a cascade and its highest score so far, then an end."""
        return np.append(np.maximum.accumulate(pairs(self.row, self.score)), np.inf)

    @functools.cached_property
    def peaks(self) -> np.ndarray:
        """[cascades] the highest score of each; 0 without any check."""
        peaks = np.zeros(len(self.reached_at))
        np.maximum.at(peaks, self.row, self.score)
        return peaks

    @functools.cached_property
    def _false_peaks(self) -> np.ndarray:
        """Descending; those of the cascades that did not reach the threshold."""
        return np.sort(self.peaks[np.isnan(self.reached_at)])[::-1]

    def alerted_at(self, cutoff: float, rows: np.ndarray | None = None) -> np.ndarray:
        """[rows] the moment of the alert about some cascades, or all; NaN without one."""
        rows = np.arange(len(self.reached_at)) if rows is None else rows
        first = np.searchsorted(self._highest, pairs(rows, np.full(len(rows), cutoff)))
        moments, found = np.full(len(rows), np.nan), self._highest[first].real == rows
        moments[found] = self.moment[first[found]]
        return moments

    def leads(self, cutoff: float) -> np.ndarray:
        """[reached] how long before the threshold each was caught; NaN if it was missed."""
        rows = np.flatnonzero(~np.isnan(self.reached_at))
        return self.reached_at[rows] - self.alerted_at(cutoff, rows)

    def outcome(self, cutoff: float) -> dict[str, Any]:
        """What a cut-off gives."""
        leads = self.leads(cutoff)
        caught = leads[~np.isnan(leads)]
        return {
            "cutoff": cutoff,
            "caught": len(caught),
            "missed": len(leads) - len(caught),
            "false_alarms": int(np.count_nonzero(self._false_peaks >= cutoff)),
            "median_lead": float(np.median(caught)) if len(caught) else None,
        }

    def cutoff_for(self, false_alarms: float) -> float:
        """The lowest cut-off, to three digits, that gives at most so many false alarms."""
        peak = np.append(self._false_peaks, 0)[int(min(false_alarms, len(self._false_peaks)))]
        step = max(10.0 ** (math.floor(math.log10(peak or self.step)) - 2), self.step)
        return round((math.floor(round(peak / step, 6)) + 1) * step, 9)

    def outcomes(self, *also: float) -> list[dict[str, Any]]:
        """For each cut-off at which the counts change, or a spread of many, in ascending order."""
        true, false = np.sort(self.peaks[~np.isnan(self.reached_at)]), self._false_peaks
        if len(true) > _CUTOFFS:
            true = true[np.linspace(0, len(true) - 1, _CUTOFFS).astype(int)]
        ranks = np.arange(len(false) + 1)
        if len(false) > 2 * _CUTOFFS:  # Few false alarms matter most.
            spread = np.geomspace(_CUTOFFS, len(false), _CUTOFFS).round().astype(int)
            ranks = np.append(ranks[:_CUTOFFS], spread)
        cutoffs = {*true.tolist(), *false[ranks[:-1]].tolist(), *map(self.cutoff_for, ranks), *also}
        return [self.outcome(x) for x in sorted(cutoffs) if x > 0]
