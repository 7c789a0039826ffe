"""The paper's model and its baselines on the five honest benchmarks.

python -m benchmarks.paper_models --workdir=runs/honest [--data=weibo_ced,aps] [--seeds=0,1,2]

Each data set gets a folder with all that `reproduce` writes, and finished runs are skipped.
`--cascn_gap` instead shows how much CasCN's inputs can tell on HEP-PH, in the paper's protocol.
"""

import logging

import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks import honest
from cascade_jax import runtime, settings
from cascade_jax.data import dataset, hepph
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.baselines.layers import age_bins
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features.prefixes import RunningTotals, as_matrix, prefixes_of
from cascade_jax.reporting.tables import format_table
lazy from cascade_jax.reproduction import plan, study

_WORKDIR = flags.DEFINE_string("workdir", "runs/honest", "Where the runs go.")
_DATA = flags.DEFINE_list("data", list(honest.NAMES), "Data sets.")
_SEEDS = flags.DEFINE_list("seeds", ["0", "1", "2"], "Seeds.")
_RATIOS = flags.DEFINE_list("ratios", ["0.1", "0.5", "0.9", "1"], "Pooling ratios to sweep.")
_GAP = flags.DEFINE_bool("cascn_gap", False, "Run only the study of CasCN's inputs.")

_GRID = [{"num_leaves": x, "extra_trees": y} for x in (4, 12) for y in (False, True)]
_CASES = {  # Config fields, and arguments of `_inputs`.
    "Six bins and the shape, as CasCN reads": ({}, {}),
    "A bin for each month": ({}, {"bins": 36}),
    "At most 100 events": ({"data.max_observed": 100}, {}),
    "At least 2 citers, at most 100 events": (
        {"data.min_observed": 3, "data.max_observed": 100},
        {},
    ),
    "With the mean of a shuffled batch": ({}, {"extra": "shuffled"}),
    "With the mean of a batch in order of date": ({}, {"extra": "ordered"}),
    "With the date": ({}, {"extra": "date"}),
}


def _inputs(cascades: Cascades, bins: int = 6, extra: str = "") -> Rows:
    """Counts by bin of age, the tree's shape, and any `extra`."""
    events, every = cascades.events, np.arange(len(cascades))
    counts = np.zeros((len(cascades), bins))
    np.add.at(counts, (events.row, age_bins(cascades, bins)), 1)
    latest = counts[:, ::-1].cumsum(axis=1)
    shape = prefixes_of(RunningTotals(events), every, cascades.window, cascades.window).shape()
    columns = [counts, latest, latest / latest[:, -1:], as_matrix(shape)]
    if extra == "date":
        columns.append(events.start)
    elif extra:
        key = events.start if extra == "ordered" else np.random.default_rng(0).random(len(every))
        batch = np.argsort(np.argsort(key, kind="stable")) // 32
        columns.append(pd.DataFrame(counts).groupby(batch).transform("mean").to_numpy())
    return Rows(np.column_stack(columns), cascades.log2_growth)


def cascn_gap() -> None:
    """Boosted trees on what CasCN reads, and on what its authors' code would change or let in."""
    events, rows = hepph.load(), []
    for name, (fields, inputs) in _CASES.items():
        scores = []
        for seed in map(int, _SEEDS.value):
            data = dataset.make_dataset(events, settings.read("hepph", fields | {"seed": seed}))
            parts = [_inputs(x, **inputs) for x in (data.train, data.validation, data.test)]
            trees = boost(parts[0], parts[1], _GRID, seed)[0]
            scores.append([msle(trees.predict(x.features), x.target) for x in parts[1:]])
        rows.append([name, len(data.rows), *(f"{x:.3f}" for x in np.mean(scores, axis=0))])
    print(format_table(["Trees at 3 years", "Cascades", "Validation MSLE", "Test MSLE"], rows))


def main(_: list[str]) -> None:
    runtime.configure()
    logging.getLogger("absl").setLevel(logging.ERROR)
    if _GAP.value:
        logging.disable()
        return cascn_gap()
    for name in _DATA.value:
        runs = plan.Plan.of(honest.config_for(name), seeds=_SEEDS.value, ratios=_RATIOS.value)
        study.reproduce(runs, f"{_WORKDIR.value}/{name}")


if __name__ == "__main__":
    app.run(main)
