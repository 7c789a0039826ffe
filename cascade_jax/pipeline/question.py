"""What a forecast is asked for, of cascades or of daily series."""

import dataclasses
from typing import Any

from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import COVERAGE
from cascade_jax.evaluation.threshold import Threshold


@dataclasses.dataclass(frozen=True, kw_only=True)
class Question:
    """What to forecast. Bare numbers are in the unit of the events.

    Attributes:
        horizon: The age that growth runs to. Empty: the trained one.
        now: The moment of the forecast, whose own events count. Empty: where the events stop.
        age: In place of `now`, the age of all cascades. Like a window, it leaves out its own.
        coverage: The share of outcomes that an interval should hold.
        threshold: A size whose chance is wanted, or a multiple of the size so far, as in "2x".
        promotion: For daily series, a table of the shares or tweets to come, or a list of both.
    """

    horizon: str | float = ""
    now: str | float = ""
    age: str | float = ""
    coverage: float = COVERAGE
    threshold: str | float | None = None
    promotion: Any = None

    def __post_init__(self) -> None:
        if self.now != "" and self.age != "":
            raise UserError("Give --now or --age, not both.")
        if not 0 < self.coverage < 1:
            raise UserError(
                f"The coverage must lie between 0 and 1, as in 0.8, not {self.coverage:g}."
            )
        Threshold.parse(self.threshold)

    @property
    def plans(self) -> list[Any]:
        """The tables of `promotion`."""
        listed = self.promotion if isinstance(self.promotion, list | tuple) else [self.promotion]
        return [table for x in listed if (table := inputs.resolve(x)) is not None]

    @property
    def goal(self) -> Threshold | None:
        """The threshold, as read."""
        return Threshold.parse(self.threshold)
