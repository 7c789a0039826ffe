"""Scoring a stored model, its report, and the rest of the Python interface."""

import json
import re
import subprocess
import sys

import builders
import pandas as pd
import pytest
from forecast_builders import export, fitted, quick

import cascade_jax
from cascade_jax import UserError


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with events.csv, and runs/mine trained on it by its relative path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # No other copy is known.
    export(0).to_csv("events.csv", index=False)
    fields = {"data.path": "events.csv"}
    cascade_jax.fit("events.csv", "1h", "24h", model="trees", config=fields).save("runs/mine")
    return tmp_path


def test_the_command_repeats_the_scores_of_training_from_anywhere(project):
    run = project / "runs/mine"
    before = (run / "metrics.json").read_text()
    printed = builders.run("evaluate", f"--workdir={run}", cwd=project.parent)
    assert "constant" in printed and "report.html" in printed
    assert (run / "metrics.json").read_text() == before
    scores = json.loads((run / "evaluation.json").read_text())
    for name in ("test_msle", "baselines", "coverage", "difference_intervals"):
        assert scores[name] == json.loads(before)[name]
    assert "This run recorded none" in (run / "report.html").read_text()


def test_data_that_has_changed_or_gone(project):
    model = cascade_jax.load("runs/mine")
    export(2).to_csv("events.csv", index=False)
    with pytest.raises(UserError, match="has changed since training"):
        model.evaluate()
    (project / "events.csv").unlink()
    with pytest.raises(UserError, match=r"Cannot find the training data, events\.csv"):
        model.evaluate()
    assert model.evaluate(export(0))["test_msle"] == model.metrics["test_msle"]
    with pytest.raises(UserError, match="fitted to a DataFrame"):
        fitted("constant").evaluate()


def test_other_events(project, caplog):
    model = cascade_jax.load("runs/mine")
    assert model.evaluate(export(2))["seen_in_training"] == 0  # Though the ids are the same.
    own = model.evaluate("events.csv")
    learnt = model.metrics["cascades"] - model.metrics["test_cascades"]
    assert own["seen_in_training"] == learnt and "since the model learnt from them" in caplog.text
    assert own["test_msle"] == model.metrics["test_msle"]
    with pytest.raises(UserError, match="no complete cascade"):
        model.evaluate(export(2, last=20 * 3600))
    with pytest.raises(UserError, match="--end says how to read --input"):
        model.evaluate(end="24h")


def test_the_report_stands_alone_and_ids_stay_text(tmp_path):
    events = export(2)
    events["cascade"] = "<script>$x^$ {{ 7 * 7 }}" + events.cascade
    fitted("forecaster").evaluate(events, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;$x^$ {{ 7 * 7 }}") == 10
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 9


def test_a_report_on_one_lone_root(tmp_path):
    scores = fitted("constant").evaluate(export(2)[:1], end="24h", report=tmp_path / "one.html")
    assert scores["test_cascades"] == 1 and "too few to tell" in (tmp_path / "one.html").read_text()


def test_saving_spares_another_run(tmp_path):
    fitted("constant").save(tmp_path)
    fitted("constant").save(tmp_path)
    other_data = cascade_jax.fit(export(2), "1h", "24h", model="constant", config=quick("constant"))
    for other in (fitted("trees"), other_data):
        with pytest.raises(UserError, match="Nothing was touched"):
            other.save(tmp_path)
    assert cascade_jax.load(tmp_path).metrics == fitted("constant").metrics


def test_describe_events():
    events = pd.DataFrame({"id": ["a", "a", "a"], "time": [5, 6, 30]})
    table = cascade_jax.describe_events(events, 10, 100, columns={"cascade": "id"}, end=200)
    assert table.values.tolist() == [["a", "complete", 5, 2, 1]]


def test_simulate_writes_an_export_with_open_cascades(tmp_path):
    builders.run("simulate", f"--output={tmp_path}/today.csv", "--seed=1", "--last=36h")
    table = cascade_jax.describe_events(tmp_path / "today.csv", "1h", "24h")
    assert set(table.status) == {"open", "complete"}


def test_importing_the_package_is_light():
    heavy = "{'jax', 'numpy', 'pandas', 'absl'}"
    check = f"import sys, cascade_jax; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
