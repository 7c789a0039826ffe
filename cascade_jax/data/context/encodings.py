"""Turning an attribute into columns of numbers, as the training cascades suggest."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from cascade_jax.data import names
from cascade_jax.data.events.attributes import CATEGORY, NUMBER, Request, Values
from cascade_jax.data.tabular import arrow

_WIDE = 30  # The ratio from which positive numbers are taken for sizes.
_LEVELS = np.linspace(0, 1, 33)
_MOST_FLAGGED, _LEAST_CASCADES = 12, 20  # Categories with a column of their own, and their size.


def as_categories(values: Values) -> pa.Array:
    """[cascades] text, null where blank."""
    if isinstance(values, np.ndarray):
        return pa.array(values, from_pandas=True).cast(pa.string())
    return values


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How one attribute is read.

    Attributes:
        quantiles: [levels] of a number's training values; None for a category.
        flagged: [categories] the commonest ones; None for a number.
        has_record: Whether each of its values has a record of earlier cascades.
    """

    quantiles: np.ndarray | None
    flagged: names.Names | None
    has_record: bool

    @classmethod
    def learn(cls, values: Values, surprise: np.ndarray) -> Self | None:
        """From training cascades and their `surprise` [cascades]; None if nothing is filled in."""
        if not isinstance(values, np.ndarray):
            texts, (code,) = arrow.encode(values, sort=True)
            counts = np.bincount(code[code >= 0], minlength=len(texts))
            common = np.argsort(-counts, kind="stable")[:_MOST_FLAGGED]
            flagged = texts.take(common[counts[common] >= _LEAST_CASCADES])
            return cls(None, flagged, True) if len(texts) else None
        if not (known := ~np.isnan(values)).any():
            return None
        return cls(np.quantile(values[known], _LEVELS), None, _is_code(values, surprise))

    def blank(self, count: int) -> Values:
        """[count] values for input that lacks the attribute."""
        return pa.nulls(count, pa.string()) if self.quantiles is None else np.full(count, np.nan)

    def columns(self, values: Values) -> np.ndarray:
        """[cascades, columns], NaN where the value is blank."""
        if self.quantiles is None:
            assert self.flagged is not None
            flags = names.find(values, self.flagged)[:, None] == np.arange(len(self.flagged))
            return np.where(arrow.is_filled(values)[:, None], flags, np.float32(np.nan))
        # The rank is blind to units and skew. The other term still tells apart what lies beyond.
        knots, which = np.unique(self.quantiles, return_inverse=True)
        rank = np.interp(values, knots, np.bincount(which, _LEVELS) / np.bincount(which))
        scale = np.ptp(self.quantiles[1:-1]) or np.ptp(knots) or 1.0
        beyond = np.clip(np.arcsinh((values - np.median(self.quantiles)) / scale), -3, 3)
        columns, sizes = [rank + beyond], knots[knots > 0]
        if knots[0] >= 0 and len(sizes) and sizes[-1] > _WIDE * sizes[0]:  # Sizes act by their log.
            columns.append(np.arcsinh(np.clip(values, 0, _WIDE * sizes[-1]) / sizes[0]))
        return np.column_stack(columns).astype(np.float32)


def request_for(encodings: Mapping[str, Encoding]) -> Request:
    """The attributes that a model with these encodings reads in new data."""
    kinds = {name: CATEGORY if x.quantiles is None else NUMBER for name, x in encodings.items()}
    return Request(kinds, training=False, own=False)


def _is_code(values: np.ndarray, surprise: np.ndarray) -> bool:
    """Whether whole numbers name categories: equal ones go alike, and more so than near ones."""
    order = np.argsort(values, kind="stable")
    order = order[(values[order] % 1 == 0) & ~np.isnan(surprise[order])]
    distinct, first, code = np.unique(values[order], return_index=True, return_inverse=True)
    if len(distinct) < 10:
        return False
    band = first[code] * min(len(distinct) // 3, 32) // len(order)
    rest = surprise[order] - (np.bincount(band, surprise[order]) / np.bincount(band).clip(1))[band]
    products = (rest[1:] * rest[:-1])[np.diff(code) == 0]
    return bool(products.sum() > 4 * np.linalg.norm(products))
