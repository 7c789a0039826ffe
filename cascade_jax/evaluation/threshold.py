"""A size to reach: a count, or a multiple of the size so far."""

import math
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.errors import UserError


class Threshold(NamedTuple):
    """`1000` is that size, and `2x` is twice the size at the forecast."""

    value: float
    relative: bool

    @classmethod
    def parse(cls, given: str | float | None) -> Self | None:
        """Reads a number or text; None or empty text means no threshold."""
        if given is None or str(given) == "":
            return None
        text = str(given).strip().lower().replace("\N{MULTIPLICATION SIGN}", "x")
        relative = text.endswith("x")
        try:
            value = float(text.removesuffix("x"))
        except ValueError:
            value = math.nan
        if not relative < value < math.inf:
            raise UserError(
                "The threshold must be a size above 0, as in 1000, or a multiple above 1 of the "
                f"size so far, as in 2x. It is {str(given)!r}."
            )
        return cls(value, relative)

    def __str__(self) -> str:
        return f"{self.value:,.15g}" + "x" * self.relative

    def sizes(self, observed: np.ndarray) -> np.ndarray:
        """[cascades] the size to reach, for those of size `observed` [cascades]."""
        if self.relative:
            # A total of 0 counts as 1, and rounding makes 1.1 times 10 be 11.
            return np.round(self.value * np.maximum(observed, 1), 6)
        return np.full(len(observed), self.value)
