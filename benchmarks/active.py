"""ACTIVE, days 91 to 120: five folds of each daily model, pooled and scored once.

python -m benchmarks.active [--models=hip,gboost] [--workdir=runs/active] [--set=FIELD=VALUE]

Each fold is an ordinary workdir. Finished ones are not trained again.
"""

import argparse
import functools
import json
import pathlib
import time

import numpy as np

from cascade_jax import runtime, settings
from cascade_jax.data import daily_dataset
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.registry import DAILY_MODELS
from cascade_jax.pipeline import experiment, sweep
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting.tables import format_table
from cascade_jax.storage.workdir import Workdir


def run_fold(series, config, folder, **circumstances):
    """Each setting's forecasts and whether their intervals held, the truth, and the seconds."""
    results = folder / "forecasts.json"
    dataset = daily_dataset.make_dataset(series, config)
    Workdir(folder).check_owner(config, dataset.fingerprint)
    if not results.exists():
        began = time.perf_counter()
        experiment.train(config, folder, dataset=dataset, **circumstances)
        found = {"seconds": time.perf_counter() - began, "true": dataset.test.growth.tolist()}
        trained = Trained.read(Workdir(folder))
        scored = trained.kind.score(trained, trained.kind.test_set(dataset))
        for setting, own in scored.settings.items():
            found[setting] = own.distribution.point.tolist()
            found[f"{setting} held"] = own.held().mean()
        results.write_text(json.dumps(found))
    return json.loads(results.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(reversed(DAILY_MODELS)))
    parser.add_argument("--workdir", default="runs/active", type=pathlib.Path)
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    options = parser.parse_args()
    runtime.configure()
    fields = dict(x.split("=", 1) for x in options.set)
    series, rows = daily_dataset.load_series(settings.read("active", fields).data), []
    for name in options.models.split(","):
        folder, runs = options.workdir / sweep.folder_name(",".join([name, *options.set])), {}
        for fold in range(daily_dataset.FOLDS):
            config = settings.read("active", {"model.name": name, "data.fold": fold} | fields)
            runs[f"{name} {fold}"] = functools.partial(run_fold, series, config, folder / str(fold))
        folds = list(sweep.run_all(runs).values())
        true = np.concatenate([x["true"] for x in folds])
        rows.append([name])
        for setting in ("promoted", "past"):
            errors = percentile_errors(np.concatenate([x[setting] for x in folds]), true)
            held = np.mean([x[f"{setting} held"] for x in folds])
            rows[-1] += [f"{errors.mean():.3f}", f"{np.median(errors):.3f}", f"{held:.1%}"]
        rows[-1].append(f"{np.mean([x['seconds'] for x in folds]):.0f}")
    header = ["Model", "Shares given: mean APE", "median", "held"]
    print(format_table([*header, "Past alone: mean APE", "median", "held", "s a fold"], rows))


if __name__ == "__main__":
    main()
