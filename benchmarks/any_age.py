"""The default model of daily series at every age, from one training.

python -m benchmarks.any_age [active cold chronos]

`chronos` needs `pip install chronos-forecasting`, and downloads amazon/chronos-2.
"""

import argparse
import dataclasses
import functools
import os

import numpy as np
import pandas as pd
lazy import chronos

from cascade_jax import runtime, settings
from cascade_jax.data import daily_dataset
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily.gboost import GBoost
from cascade_jax.pipeline import experiment
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

CASES = [(age, ahead) for age in (2, 7, 30, 90) for ahead in (7, 30)]
SAMPLE = 300  # Test items that Chronos-2 is asked about.


@functools.cache
def trained(name, **fields):
    """The model and the data set. The sets other than ACTIVE are split by time."""
    folder = f"{os.environ['CASCADE_JAX_DATA']}/{name}"
    if name != "active":
        fields |= {"path": f"{folder}/daily.csv.gz", "items": f"{folder}/items.csv.gz"}
        fields |= {"columns": "start=published", "test_share": 0.2}
    data = {f"data.{field}": x for field, x in fields.items()}
    config = settings.read(name if name == "active" else "views", data | {"train.refit": False})
    dataset = daily_dataset.load_dataset(config)
    return experiment.fit_and_score(config, dataset, Run())[0], dataset


def scores(forecast, windows):
    """Mean APE, and MSLE."""
    errors = np.square(np.log2(forecast + 1) - windows.log2_growth)
    return [f"{percentile_errors(forecast, windows.growth).mean():.2f}", f"{errors.mean():.3f}"]


def active():
    """The first fold, beside gboost trained for each case alone."""
    (model, dataset), rows = trained("active"), []
    for age, ahead in CASES:
        case = dataclasses.replace(dataset, windows=dataset.windows.recut(age, ahead))
        rival, test = GBoost.fit(model.config, case, None).model, case.test
        fifths = np.array_split(np.argsort(np.log1p(test.views[:, -28:]).std(axis=1)), 5)
        for label, known in (("past", test.past), ("promoted", test.known)):
            ours = model.distribution(asked := test.question(known))
            low, high = ours.interval()
            held = (low <= test.growth) & (test.growth <= high)
            rows.append([f"{age}, {ahead}, {label}", *scores(ours.point, test)])
            rows[-1] += [*scores(rival.predict(asked).growth, test), f"{held.mean():.0%}"]
            rows[-1].append(" ".join(f"{held[some].mean():.0%}" for some in fifths))
    header = ["Age, days ahead", "APE", "MSLE", "gboost", "MSLE", "Held", "By fifth of volatility"]
    return format_table(header, rows)


def cold():
    """The first 30 days with nothing observed, beside the median of an attribute's group."""
    model, dataset = trained(
        "box_office", window=0, horizon=30, attributes="distributor,opening_theaters"
    )
    both, test = dataset.both, dataset.test
    groups = [pd.Series(x.items.attributes["distributor"].tolist()) for x in (both, test)]
    medians = pd.Series(both.growth).groupby(groups[0]).median()
    ours, rival = model.distribution(test.question(test.past)), groups[1].map(medians)
    low, high = ours.interval()
    held = ((low <= test.growth) & (test.growth <= high)).mean()
    rows = [["rnn_mas", *scores(ours.point, test), f"{held:.0%}"]]
    rows.append(
        [
            "The distributor's median",
            *scores(rival.fillna(np.median(both.growth)).to_numpy(), test),
            "",
        ]
    )
    return format_table([f"{len(test):,} films", "APE", "MSLE", "Held"], rows)


def beside_chronos():
    """Chronos-2 sees the same days, and its medians for each day are summed."""
    pipeline, rows = (
        chronos.Chronos2Pipeline.from_pretrained("amazon/chronos-2", use_kernels=False),
        [],
    )
    for name in ("active", "plugin_downloads"):
        model, dataset = trained(name)
        first = np.flatnonzero(dataset.test.skipped == 0)
        sample = dataset.test.take(first[daily_dataset.evenly_spaced(len(first), SAMPLE)])
        for age in (7, 30, 90):
            test = sample.recut(age, 30)
            found = pipeline.predict_quantiles(
                list(np.float32(test.views)), 30, quantile_levels=[0.5]
            )[0]
            theirs = np.array([x.clip(0).sum().item() for x in found])
            ours = model.distribution(test.question(test.past)).point
            rows.append([f"{name}, {age}", *scores(ours, test), *scores(theirs, test)])
    return format_table(["Age, 30 days ahead", "APE", "MSLE", "Chronos-2", "MSLE"], rows)


if __name__ == "__main__":
    tables = {"active": active, "cold": cold, "chronos": beside_chronos}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(tables)}; all by default.")
    runtime.configure()
    for part in parser.parse_args().parts or tables:
        print(tables[part](), end="\n\n", flush=True)
