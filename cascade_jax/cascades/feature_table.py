"""The feature-driven predictor for a table of features that were computed elsewhere."""

import dataclasses
import io
import logging
import os
import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax.data import numbers, sources
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.models.forest import Forest
from cascade_jax.models.trees import Rows

if TYPE_CHECKING:
    import pandas as pd

_FOLDS, _LEAF_SIZE, _TREES = 5, 5, 100
_NO_FEATURE = re.compile(r"cascade|unnamed: \d+", re.IGNORECASE)  # The second is a saved index.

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
        table = _read(table)
        missing = [str(name) for name in self.columns if name not in table]
        if len(missing) == len(self.columns):
            raise UserError(f"The table has none of the features, such as {self.columns[0]}.")
        if missing:
            names = ", ".join(missing)
            logger.warning(f"Warning: missing columns, for which the median stands in: {names}.")
        return np.exp(self.forest.predict(_numbers(table.reindex(columns=self.columns))))


def fit_features(table: Any, target: str = "final_size", *, seed: int = 0) -> FeatureModel:
    """Learns final sizes from a DataFrame, CSV or Parquet file with a row for each cascade.

    Every named column but `target` and `cascade` is a feature. Row i is held out in fold i mod 5.
    """
    table = _read(table)
    if target not in table:
        raise UserError(f"There is no column {target!r}, only {', '.join(map(str, table))}.")
    columns = tuple(x for x in table if x != target and not _NO_FEATURE.fullmatch(str(x)))
    if not columns or len(table) < _FOLDS:
        raise UserError(f"The table needs a column of features and at least {_FOLDS} rows.")
    features, size = _numbers(table[list(columns)]), _numbers(table[[target]])[:, 0]
    if not (valid := size >= 1).all():
        row = valid.argmin()
        raise UserError(f"Row {row + 1}: {target} must be at least 1, not {size[row]:g}.")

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


def _read(table: Any) -> "pd.DataFrame":
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, str | os.PathLike):
        raise UserError(f"Expected a path or a pandas DataFrame, not a {type(table).__name__}.")
    try:
        if str(table).lower().endswith(".parquet"):
            return pd.read_parquet(table)
        text = sources.read_text(epath.Path(table).expanduser()).decode()
        separator = max(",;\t|", key=text.lstrip().partition("\n")[0].count)
        kind = str if separator == ";" else None  # There, 1.200 may be above a thousand.
        return pd.read_csv(io.StringIO(text), sep=separator, dtype=kind, skipinitialspace=True)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {table}: {error}") from None


def _numbers(table: "pd.DataFrame") -> np.ndarray:
    """[rows, columns] with NaN for blanks."""
    import pandas as pd

    columns = []
    for name, cells in table.infer_objects().items():
        if cells.dtype.kind == "M":
            cells = (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        elif cells.dtype.kind == "m":
            cells = cells.dt.total_seconds()
        elif cells.dtype.kind == "O":
            cells = cells.astype("string")
        column = sources.Column(str(name), pa.array(cells), lambda row: f"Row {row + 1}")
        columns.append(numbers.parse_numbers(column, comma_locale=True))
    return np.column_stack(columns)
