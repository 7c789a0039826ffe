"""Workdirs written by earlier releases, from simulated data. They are never written anew."""

import json
import pathlib
import shutil

import pandas as pd
import pytest

import cascade_jax
from cascade_jax import experiment, settings
from cascade_jax.workdir import Workdir

STORED = pathlib.Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["forecaster", "sage_lstm"])
def test_a_stored_model_forecasts_what_it_did(name):
    found = cascade_jax.load(STORED / name).predict(STORED / "today.csv", threshold=20)
    expected = pd.read_csv(STORED / f"{name}.csv", dtype={"cascade": str})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-3)


def test_a_stored_run_resumes(tmp_path):
    workdir = shutil.copytree(STORED / "sage_lstm", tmp_path / "run")
    before = json.loads((workdir / "metrics.json").read_text())["curve"]
    fields = {"data.path": STORED / "events.csv.gz", "train.max_epochs": 2}
    config = settings.override(Workdir(workdir).read_config()[0], fields)
    after = experiment.train(config, workdir)["curve"]
    assert after[: len(before)] == before
    assert after[-1]["epoch"] == 2
