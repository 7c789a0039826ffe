"""What a forecast is asked for, of cascades or of daily series."""

import contextlib
import dataclasses
import numbers
from typing import Any

import numpy as np

from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import COVERAGE
from cascade_jax.evaluation.threshold import Threshold

MAX_LISTED = 100


def _listed(text: str | float) -> list[str]:
    return [x.strip() for x in str(text).split(",") if x.strip()]


def is_number(value: object) -> bool:
    """False for text, lists and booleans, which Python callers may pass by mistake."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Question:
    """What to forecast. Bare numbers are in the unit of the events.

    Attributes:
        horizon: The age that growth runs to, or several with commas. Empty: the trained one.
        ahead: In place of `horizon`, spans from the moment of the forecast, with commas.
        curve: Whether to answer for a grid of ages up to the horizon.
        quantiles: Probabilities whose quantiles are wanted, with commas.
        explain: Whether to give reasons.
        now: The moment of the forecast, whose own events count. Empty: where the events stop.
        age: In place of `now`, the age of all cascades. Like a window, it leaves out its own.
        coverage: The share of outcomes that an interval should hold.
        threshold: A size whose chance is wanted, or a multiple of the size so far, as in "2x".
        cutoff: The chance of that from which to alert. None: the one that a backtest recommended.
        adapt: Whether a stored model may adapt to the input, or give way where it is far off.
        promotion: For daily series, a table of the shares or tweets to come, or a list of both.
    """

    horizon: str | float = ""
    ahead: str = ""
    curve: bool = False
    quantiles: str = ""
    explain: bool = False
    now: str | float = ""
    age: str | float = ""
    coverage: float = COVERAGE
    threshold: str | float | None = None
    cutoff: float | None = None
    adapt: bool = True
    promotion: Any = None

    def __post_init__(self) -> None:
        if self.now != "" and self.age != "":
            raise UserError("Give --now or --age, not both.")
        if not (is_number(self.coverage) and 0 < self.coverage < 1):
            raise UserError(
                f"The coverage must lie between 0 and 1, as in 0.8, not {self.coverage!r}."
            )
        for name in ("curve", "explain", "adapt"):
            if not isinstance(value := getattr(self, name), int | np.bool_ | None):
                raise UserError(f"{name} must be True or False, not {value!r}.")
        if self.ahead and self.horizon != "":
            raise UserError("Give --ahead or --horizon, not both.")
        if max(len(self.horizons), len(self.spans), len(self.levels)) > MAX_LISTED:
            raise UserError(f"At most {MAX_LISTED} horizons, spans or quantiles may be listed.")
        if self.goal is None and self.cutoff is not None:
            raise UserError("--cutoff is a chance of reaching --threshold. Give both.")
        if self.cutoff is not None and not (is_number(self.cutoff) and 0 < self.cutoff <= 1):
            raise UserError(
                f"The cut-off is a chance above 0 and up to 1, as in 0.4, not {self.cutoff!r}."
            )

    @property
    def horizons(self) -> list[str]:
        return _listed(self.horizon)

    @property
    def spans(self) -> list[str]:
        return _listed(self.ahead)

    @property
    def is_several(self) -> bool:
        """Whether the answer has a row for each horizon, and a column that names it."""
        return bool(self.spans) or self.curve or "," in str(self.horizon)

    @property
    def levels(self) -> list[float]:
        """The `quantiles`, ascending."""
        with contextlib.suppress(ValueError):
            levels = sorted(set(map(float, _listed(self.quantiles))))
            if all(0 < x < 1 for x in levels):
                return levels
        raise UserError(
            f"Quantiles must lie between 0 and 1, as in 0.05,0.5, not {self.quantiles!r}."
        )

    @property
    def plans(self) -> list[Any]:
        """The tables of `promotion`."""
        listed = self.promotion if isinstance(self.promotion, list | tuple) else [self.promotion]
        return [table for x in listed if (table := inputs.resolve(x)) is not None]

    @property
    def goal(self) -> Threshold | None:
        """The threshold, as read."""
        return Threshold.parse(self.threshold)
