"""Workdirs written by earlier releases, from simulated data. They are never written anew.

A new model adds `format_6/NAME`, as small as it can be, and its forecast as `format_6/NAME.csv`.
All were trained on the tables in `format_1`.
"""

import contextlib
import io
import json
import pathlib
import shutil
import zipfile

import jax
import numpy as np
import pandas as pd
import pytest
from etils import epath

import cascade_jax
from cascade_jax import UserError
from cascade_jax.config import resolve
from cascade_jax.models.registry import DAILY_MODELS, MODELS
from cascade_jax.pipeline import experiment
from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir
from cascade_jax.training import checkpoints
from cascade_jax.training.history import History

STORED = pathlib.Path(__file__).parents[1] / "format_1"
RUNS = sorted(x.parent for x in STORED.parent.glob("format_*/*/model.npz"))


def runs_of(models):
    found = [x for x in RUNS if x.name.removesuffix("_cold") in models]
    return pytest.mark.parametrize("run", found, ids=lambda x: f"{x.parent.name}/{x.name}")


def test_every_model_has_one():
    assert {*MODELS, *DAILY_MODELS} <= {x.name for x in RUNS}


def assert_as_stored(found, run, points, bounds=(), tolerance=0.002):
    expected = pd.read_csv(f"{run}.csv", dtype={"cascade": str}).loc[found.index]
    assert found.iloc[:, 0].tolist() == expected.iloc[:, 0].tolist()
    found, expected = (x[[*points, *bounds]].astype(float) for x in (found, expected))
    np.testing.assert_allclose(found[points], expected[points], rtol=tolerance, atol=tolerance)
    # Bounds are rounded to counts, so the least difference can move one.
    np.testing.assert_allclose(found[[*bounds]], expected[[*bounds]], rtol=tolerance, atol=1)


@runs_of(MODELS)
def test_a_stored_model_forecasts_what_it_did(run):
    found = cascade_jax.load(run).predict(STORED / "today.csv", age="1h")
    assert_as_stored(found, run, ["observed", "growth"], ["growth_low", "growth_high"])


@pytest.mark.parametrize("name", ["forecaster", "sage_lstm"])
def test_and_at_other_ages(name):
    found = cascade_jax.load(STORED / name).predict(STORED / "today.csv")
    early = found[found.age < 18 * 3600]  # The first release fell short just before the horizon.
    assert len(early) >= 7
    assert_as_stored(early, STORED / f"{name}_at_any_age", ["age", "observed", "growth"])


@runs_of(DAILY_MODELS)
def test_a_stored_daily_model_forecasts_what_it_did(run):
    daily, tweets = STORED / "daily.csv", STORED / "tweets.csv"
    found = cascade_jax.load(run).predict(daily, tweets=tweets, promotion=daily)
    assert_as_stored(found, run, ["views"], ["views_low", "views_high"])


def test_format_1_answers_for_the_items_that_it_kept_until_it_is_saved_anew(tmp_path):
    model = cascade_jax.load(STORED / "hip")
    found = model.whatif("unseen")
    model.save(tmp_path)
    assert found["item"][0].encode() not in (tmp_path / "model.npz").read_bytes()
    daily = STORED / "daily.csv"
    pd.testing.assert_frame_equal(cascade_jax.load(tmp_path).predict(daily), model.predict(daily))


def test_a_checkpoint_without_checksums_cannot_spoil_the_model(tmp_path, monkeypatch):
    def restore(*arguments, usual=checkpoints.restore):
        arrays, history = usual(*arguments)
        return arrays | {"best": jax.tree.map(lambda x: x * 2.0**32, arrays["best"])}, history

    monkeypatch.setattr(checkpoints, "restore", restore)
    workdir = shutil.copytree(STORED / "sage_lstm", tmp_path / "run")
    fields = {"data.path": STORED / "events.csv.gz"}
    with pytest.raises(UserError, match=r"Checkpoint 3 .* is damaged"):
        experiment.train(resolve(Workdir(workdir).read_config()[0], fields), workdir)
    assert (workdir / "model.npz").read_bytes() == (STORED / "sage_lstm/model.npz").read_bytes()


@runs_of(["sage_lstm"])
def test_a_stored_run_resumes(tmp_path, run):
    workdir = shutil.copytree(run, tmp_path / "run")
    before = json.loads((workdir / "metrics.json").read_text())["curve"]
    fields = {"data.path": STORED / "events.csv.gz", "train.max_epochs": 2}
    config = resolve(Workdir(workdir).read_config()[0], fields)
    after = experiment.train(config, workdir)["curve"]
    assert after[: len(before)] == before
    assert after[-1]["epoch"] == 2


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_a_model_with_any_byte_changed_or_cut_off_is_read_right_or_refused(tmp_path):
    path, weights = tmp_path / "model.npz", np.arange(2000.0)
    archive.write(path, {"weights": weights})
    whole, refused = path.read_bytes(), 0
    places = [*range(200), *range(len(whole) - 450, len(whole))]
    changed = (whole[:i] + bytes([whole[i] ^ 3]) + whole[i + 1 :] for i in places)
    for data in [*changed, *(whole[:i] for i in places[::20])]:
        path.write_bytes(data)
        try:
            np.testing.assert_equal(archive.read(path), {"weights": weights})
        except archive.Damaged:
            refused += 1
    assert refused > 300


class Payload:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


def test_loading_runs_nothing_from_the_workdir(tmp_path):
    workdir, trace = shutil.copytree(STORED / "trees", tmp_path / "run"), tmp_path / "ran"
    code = f"open({str(trace)!r}, 'w')"
    (workdir / "planted.py").write_text(code)
    model, config = workdir / "model.npz", json.loads((workdir / "config.json").read_text())
    tree = archive.read(model)

    pickled = io.BytesIO()
    np.save(pickled, np.array([Payload(trace)]))
    with zipfile.ZipFile(model, "w") as entries:
        entries.writestr("tree.npy", pickled.getvalue())
    with pytest.raises(UserError, match=r"model\.npz is damaged"):
        cascade_jax.load(workdir)

    trees = tree["model"]["booster"].replace(
        "pandas_categorical:null", f"pandas_categorical:{code}"
    )
    assert code in trees
    for change in [{"model": {"booster": trees}}, {"baselines": {"planted:Model": {}}}]:
        archive.write(model, tree | change)
        with pytest.raises(UserError, match=r"damaged|Unknown model"):
            cascade_jax.load(workdir)

    archive.write(model, tree)
    for change in [{"seed": code}, {"model": {"name": f"{workdir}/planted.py"}}]:
        (workdir / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(UserError, match=r"whole number|Unknown model"):
            cascade_jax.load(workdir)
    assert not trace.exists()


def test_nor_does_resuming(tmp_path, monkeypatch):
    folder, arrays = epath.Path(tmp_path / "checkpoints"), {"weights": np.ones(3)}
    checkpoints.save(folder, arrays, History(step=1))
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    for file, name in [("_CHECKPOINT_METADATA", '"orbax.'), ("state/_METADATA", '"np.')]:
        text = (folder / "1" / file).read_text()
        assert name in text
        (folder / "1" / file).write_text(text.replace(name, '"planted.'))
    with contextlib.suppress(UserError):
        checkpoints.restore(folder, arrays)
    assert not (tmp_path / "ran").exists()
