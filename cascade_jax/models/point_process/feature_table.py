"""The feature-driven predictor for a table of features that were computed elsewhere."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.tabular import arrow, inputs, numbers, tables, times
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.models.ensembles import Forest, Rows

_FOLDS, _LEAF_SIZE, _TREES = 5, 5, 100
_NO_FEATURE = re.compile(r"cascade|unnamed: \d+|", re.IGNORECASE)  # The last two: a saved index.

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class FeatureModel:
    """A random forest on the logarithm of final size.

    Attributes:
        columns: The features that it reads.
        metrics: Cross-validated `are`, and that of the training median as `median_size_are`.
    """

    forest: Forest = dataclasses.field(repr=False)
    columns: tuple[str, ...]
    metrics: dict[str, Any]

    def predict(self, table: Any) -> np.ndarray:
        """[rows] final sizes. Training's median stands in for a blank cell or a missing column."""
        wanted = tables.Wanted({name: [name] for name in self.columns}, [])
        found = tables.read_table(_source(table), wanted, keep_empty_rows=True)
        missing = [name for name in self.columns if name not in found.columns]
        if len(missing) == len(self.columns):
            raise UserError(f"The table has none of the features, such as {self.columns[0]}.")
        if missing:
            names = ", ".join(missing)
            logger.warning(f"Warning: missing columns, for which the median stands in: {names}.")
        return np.exp(self.forest.predict(_numbers(found, self.columns)))


def fit_features(table: Any, target: str = "final_size", *, seed: int = 0) -> FeatureModel:
    """Learns final sizes from a DataFrame, CSV or Parquet file with a row for each cascade.

    Every named column but `target` and `cascade` is a feature. Row i is held out in fold i mod 5.
    """
    try:
        found = tables.read_table(_source(table), _Named({target: [target]}, [target]))
    except tables.MissingColumn:
        raise UserError(f"There is no column {target!r}. Name the sizes with target=.") from None
    columns = tuple(name for name in found.columns if name != target)
    if not columns or len(found.columns[target].values) < _FOLDS:
        raise UserError(f"The table needs a column of features and at least {_FOLDS} rows.")
    features, size = _numbers(found, columns), _numbers(found, [target])[:, 0]
    found.columns[target].require(size >= 1, "must be at least 1.")

    def grow(rows: Any) -> Forest:
        examples = Rows(features[rows], np.log(size[rows]))
        return Forest.fit(examples, leaf_size=_LEAF_SIZE, trees=_TREES, seed=seed)

    predicted, median = np.zeros((2, len(size)))
    for fold in range(_FOLDS):
        held = np.arange(len(size)) % _FOLDS == fold
        predicted[held] = np.exp(grow(~held).predict(features[held]))
        median[held] = np.median(size[~held])
    scores = {"are": metrics.are(predicted, size), "median_size_are": metrics.are(median, size)}
    return FeatureModel(grow(slice(None)), columns, scores)


class _Named(tables.Wanted):
    """Also finds every column that may be a feature, under its own name."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        found = super().find(header)
        others = {x: i for i, x in enumerate(header) if i not in found.values()}
        return {x: i for x, i in others.items() if not _NO_FEATURE.fullmatch(x)} | found


def _source(table: Any) -> Any:
    """A path, or a DataFrame without its index, which is no feature."""
    if (source := inputs.resolve(table)) is None:
        raise UserError("Name the table of features to read.")
    return source.reset_index(drop=True).infer_objects() if hasattr(source, "iloc") else source


def _numbers(table: tables.Table, names: Sequence[str]) -> np.ndarray:
    """[rows, names] with NaN for blanks and missing columns."""
    found = {name: _parse(table.columns[name], table) for name in names if name in table.columns}
    blank = np.full(len(next(iter(found.values()))), np.nan)
    return np.column_stack([found.get(name, blank) for name in names])


def _parse(column: Column, table: tables.Table) -> np.ndarray:
    column = numbers.without_unknown(column)
    values = column.values
    if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
        return np.where(arrow.is_filled(values), times.ticks_to_seconds(values), np.nan)
    if arrow.is_text(values):
        for word, number in (("true", "1"), ("false", "0")):
            values = pc.replace_substring_regex(values, f"(?i)^{word}$", number)
    column = dataclasses.replace(column, values=values)
    return numbers.parse_numbers(column, comma_locale=table.comma_locale)
