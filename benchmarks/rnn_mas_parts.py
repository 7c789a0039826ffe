"""ACTIVE's APE for each part of rnn_mas, from the folds that benchmarks.active has trained.

python -m benchmarks.rnn_mas_parts [runs/active/rnn_mas]
"""

import pathlib
import sys

import numpy as np

from cascade_jax import runtime, settings
from cascade_jax.data import daily_dataset
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting.tables import format_table
from cascade_jax.storage.workdir import Workdir


def main(folder="runs/active/rnn_mas"):
    runtime.configure()
    series, logs, true = daily_dataset.load_series(settings.read("active").data), [], []
    for fold in range(daily_dataset.FOLDS):
        trained = Trained.read(Workdir(pathlib.Path(folder, str(fold))))
        model, test = trained.model, daily_dataset.make_dataset(series, trained.config).test
        parts = {known: model.parts(test.question(known)) for known in (test.known, test.past)}
        logs.append([[model.blends[known][-1] @ x, *x] for known, x in parts.items()])
        true.append(test.growth)
    errors = [
        [percentile_errors(np.expm1(x), np.concatenate(true)) for x in setting]
        for setting in np.concatenate(logs, axis=2)
    ]
    rows = [
        [name, *(f"{x.mean():.3f} ({np.median(x):.2f})" for x in both)]
        for name, *both in zip(("blend", "network", "trees", "last week"), *errors, strict=True)
    ]
    print(format_table(["Mean (median) APE", "Future shares given", "Past alone"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
