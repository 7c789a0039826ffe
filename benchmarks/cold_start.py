"""Views of the first 30 days with none observed: five folds, pooled and scored once.

python -m benchmarks.cold_start [--models=hip,gboost] [--data=simulated,hipie]
"""

import argparse
import dataclasses
import logging
import os

import numpy as np

from cascade_jax import defaults, runtime, settings
from cascade_jax.data import daily_dataset
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily.track_record import TrackRecord
from cascade_jax.models.registry import DAILY_MODELS, model_class
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

_LABELS = {"last_week": "overall median", "channel": "channel median"}


def forecast(name, config, dataset):
    """[test] views, with no promotion known."""
    asked = dataset.test.question(dataset.test.past)
    if name == "channel":
        return np.expm1(TrackRecord.fit(dataset.both).features(asked)[:, 0])
    usual = defaults.of_model(name)
    config = dataclasses.replace(config, model=usual.model, train=usual.train)
    return model_class(name).fit(config, dataset, Run()).model.predict(asked).growth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(["channel", *reversed(DAILY_MODELS)]))
    parser.add_argument("--data", default="simulated,hipie")
    options = parser.parse_args()
    runtime.configure()
    logging.getLogger("cascade_jax").setLevel(logging.ERROR)
    rows = {name: [_LABELS.get(name, name)] for name in options.models.split(",")}
    header = ["Mean / median APE", *options.data.split(",")]
    for data in header[1:]:
        fields = {"data.window": 0, "data.horizon": 30}
        if data != "simulated":
            fields |= {"data.name": "", "data.path": f"{os.environ['CASCADE_JAX_DATA']}/{data}"}
        folds = range(daily_dataset.FOLDS)
        configs = [settings.read("videos", fields | {"data.fold": x}) for x in folds]
        series = daily_dataset.load_series(configs[0].data)
        runs = [(config, daily_dataset.make_dataset(series, config)) for config in configs]
        true = np.concatenate([dataset.test.growth for _, dataset in runs])
        for name, row in rows.items():
            errors = percentile_errors(np.concatenate([forecast(name, *x) for x in runs]), true)
            row.append(f"{errors.mean():.1f} / {np.median(errors):.1f}")
    print(format_table(header, list(rows.values())))


if __name__ == "__main__":
    main()
