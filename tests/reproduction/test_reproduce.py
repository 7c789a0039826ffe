"""The reproduction: its plan, its reuse of runs, its arithmetic and its report."""

import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
from builders import TINY, run, tiny_config, tiny_flags, tiny_stated
from scipy import stats

from cascade_jax import settings
from cascade_jax.data.dataset import load_dataset
from cascade_jax.data.simulation import simulator
from cascade_jax.errors import UserError
from cascade_jax.models.baselines.trees import Trees
from cascade_jax.pipeline import experiment, sweep
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reproduction import claims, figures, projection, published, results, runs, study
from cascade_jax.reproduction.plan import Plan, Trial
from cascade_jax.storage.workdir import Workdir

# The cascades of `forecast_builders.fitted`, so that the two share their compiled programs.
SMALL = {"data.simulation.cascades": 200, "data.max_observed": 30, "train.max_epochs": 1}
MODELS = ["sage_lstm", "vgraph", "vgraph_mean", "vtemporal", "deepcas", "deephawkes", "cascn"]


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """The folder of a quick run of the command."""
    folder = tmp_path_factory.mktemp("paper")
    flags = tiny_flags(folder, **SMALL)
    assert "20 runs, of which 0 are finished" in run("reproduce", *flags, "--quick")
    return folder


def quick_plan(**choices):
    return Plan.of(settings.load_config("demo"), quick=True, overrides=TINY | SMALL, **choices)


def test_quick_run_writes_every_table_and_figure(quick):
    scores, each = (pd.read_csv(quick / f"{x}.csv") for x in ("scores", "runs"))
    assert scores.model.tolist() == [*MODELS, "trees", "constant"]
    assert scores.published.isna().all() and (scores.seeds == 2).all()
    page = (quick / "report.html").read_text()
    for row in scores.itertuples():
        files = quick.glob(f"quick/1h/{row.model}/seed=*/metrics.json")
        found = [json.loads(x.read_text())["test_msle"] for x in files]
        assert (row.test_msle, row.test_msle_sd) == pytest.approx(
            (np.mean(found), np.std(found, ddof=1))
        )
        assert f"{row.test_msle:.3f} \N{PLUS-MINUS SIGN} {row.test_msle_sd:.3f}" in page
    assert len(each) == 20 and all((quick / x / "model.npz").exists() for x in each.workdir)

    by_model = scores.set_index("model").test_msle
    np.testing.assert_allclose(scores[["trees", "constant"]] - by_model[["trees", "constant"]], 0)
    pairs = pd.read_csv(quick / "differences.csv").query("claim != 'ratio'")
    expected = by_model[pairs["first"]].to_numpy() - by_model[pairs["second"]].to_numpy()
    np.testing.assert_allclose(pairs.difference, expected, atol=1e-6)
    assert pd.read_csv(quick / "ratios.csv").ratio.tolist() == [0.5, 0.9]
    assert len(pairs) == 7 and len(pd.read_csv(quick / "claims.csv")) == 5
    assert page.count("<img src=") == len(list(quick.glob("figures/*.pdf"))) == 10
    assert "quick run" in page and not re.search(r"<script|(src|href)=\"(?!data:|#)|\bnan<", page)


def test_a_run_is_the_one_that_train_makes(quick, tmp_path):
    config, _ = Workdir(quick / "quick/1h/sage_lstm,ratio=0.5/seed=1").read_config()
    assert (config.seed, config.model.pool_ratio) == (1, 0.5)
    alone = experiment.train(config, tmp_path)
    row = pd.read_csv(quick / "runs.csv").query("swept_ratio == 0.5 and seed == 1").iloc[0]
    assert (row.test_msle, row.trees) == pytest.approx(
        (alone["test_msle"], alone["baselines"]["trees"]), rel=1e-5
    )


def test_projected_vectors_are_those_that_the_head_reads(quick):
    trained = Trained.read(Workdir(quick / "quick/1h/sage_lstm/seed=0"))
    model, test = trained.model, load_dataset(trained.config).test
    h_g, h_t = projection.representations(model, test)
    assert (h_g.shape[1], h_t.shape[1]) == (32, 16)
    hidden, last = (model.weights.params[x] for x in ("hidden", "output"))
    output = np.maximum(np.hstack([h_g, h_t]) @ hidden["kernel"] + hidden["bias"], 0)
    output = np.maximum(output @ last["kernel"] + last["bias"], 0)[:, 0]
    np.testing.assert_allclose(output, model.predict(test).mean, atol=1e-5)
    assert pd.read_csv(quick / "tsne.csv")["size"].sum() == (test.observed + test.growth).sum()


def test_only_unfinished_runs_are_made(tmp_path, monkeypatch):
    made, fitted, train, fit = [], [], experiment.train, Trees.fit
    monkeypatch.setattr(
        experiment, "train", lambda *a, **k: made.append(k["label"]) or train(*a, **k)
    )
    monkeypatch.setattr(Trees, "fit", lambda *a: fitted.append(1) or fit(*a))

    def finish(**changes):
        made.clear()
        plan = quick_plan(models=["sage_lstm"], ratios=[], seeds=changes.pop("seeds", [0]))
        plan = dataclasses.replace(plan, overrides=plan.overrides | changes)
        outcomes = runs.Runs.prepare(plan, Workdir(tmp_path).path).finish()
        return outcomes[Trial("1h", "sage_lstm", 0)]

    first = finish()
    assert len(made) == 3 and len(fitted) == 1
    assert finish(seeds=[0, 1]).metrics == first.metrics
    assert len(made) == 3 and all(name.endswith("seed=1") for name in made)
    (tmp_path / "quick/1h/sage_lstm/seed=0/outcome.npz").write_bytes(b"cut short")
    np.testing.assert_array_equal(finish().forecast, first.forecast)
    assert made == ["1h/sage_lstm/seed=0"]
    longer = finish(**{"train.max_epochs": 2}).metrics["epoch_seconds"]
    assert len(longer) == 2 and longer[:1] == first.metrics["epoch_seconds"]
    with pytest.raises(UserError, match="belongs to another model"):
        finish(**{"train.learning_rate": 0.1})
    assert not made


def test_a_failed_run_does_not_hold_up_the_others():
    ended = []

    def one(*, label, **_):
        if label == "0":
            raise UserError("No good.")
        ended.append(label)

    with pytest.raises(UserError, match="In the run 0: No good"):
        sweep.run_all({str(i): one for i in range(200)})
    assert len(ended) == 199


def test_a_field_is_not_swept_twice():
    with pytest.raises(UserError, match="seed is swept twice"):
        sweep.expand(tiny_stated(), ["seed=0", "config.seed=1"])


def test_report_of_awkward_data_shows_its_name_as_text(tmp_path):
    path = tmp_path / "<i>.csv"
    path.write_text("cascade,time\n" + "".join(f"c{i},{i}\nc{i},{i + 5}\n" for i in range(12)))
    fields = {"data.path": path, "data.window": 2, "data.horizon": 9, "data.end": 99}
    plan = Plan.of(settings.load_config("events", fields), models=[], seeds=[0])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/ratios.csv").write_text("the user's")
    with pytest.raises(UserError, match=r"ratios\.csv would be replaced"):
        study.reproduce(plan, tmp_path / "out")
    assert (tmp_path / "out/ratios.csv").read_text() == "the user's"
    (tmp_path / "out/ratios.csv").unlink()
    study.reproduce(plan, tmp_path / "out")
    (tmp_path / "out/ratios.csv").write_text("of an earlier plan")
    tables = study.reproduce(plan, tmp_path / "out")
    assert tables["statistics"].measured.tolist() == [12, 12, 0, 0, 0]
    assert set(tables["claims"].verdict) == {"not tested"}
    assert "/&lt;i&gt;.csv</h1>" in (tmp_path / "out/report.html").read_text()
    assert not (tmp_path / "out/ratios.csv").exists()


def test_published_figures_belong_to_the_papers_protocols_alone():
    def plan(name, **data):
        fields = {f"data.{x}": data[x] for x in data}
        return Plan.of(settings.load_config(name), models=[], overrides=fields)

    assert plan("hepph").windows == ("3y", "5y", "7y") and plan("hepph").seeds == (0, 1, 2)
    assert plan("hepph", window="3y").windows == ("3y",)
    assert plan("weibo", path="elsewhere").published is published.WEIBO
    for other in (plan("hepph", split="time"), plan("hepph", horizon="9y"), plan("casflow_weibo")):
        assert other.published is None and len(other.windows) == 1
    assert published.WEIBO.at(7200, 1.0)["sage_lstm"] == 1.813 and not published.WEIBO.at(60, 1.0)
    assert not published.WEIBO.covers(simulator.simulate(cascades=30))


def test_hepph_statistics_are_within_three_percent_of_the_published(real_data, tmp_path):
    real_data("hepph")
    plan = Plan.of(settings.load_config("hepph"), models=[], seeds=[0])
    table = results.statistics(runs.Runs.prepare(plan, tmp_path)).dropna()
    assert len(table) == 12 and table.measured[:3].tolist() == [9506, 25351, 192582]
    np.testing.assert_allclose(table.measured, table.published, rtol=0.03)


def test_models_keep_their_own_defaults_unless_told():
    trial, config = Trial("1h", "cascn", 0), tiny_stated()
    assert Plan.of(config).config_of(trial).train.batch_size == 32
    told = Plan.of(config, overrides={"train.batch_size": "16"})
    assert told.config_of(trial).train.batch_size == 16


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"models": ["casCN"]}, "Unknown model.name 'casCN'"),
        ({"seeds": ["one"]}, "seed must be a whole number"),
        ({"ratios": ["90"]}, "pool_ratio must be above 0 and at most 1"),
        ({"windows": ["../1h"]}, "window must be a positive number"),
        ({"overrides": {"model.name": "hip"}}, "daily series"),
    ],
)
def test_wrong_choices_are_refused(choice, message):
    with pytest.raises(UserError, match=message):
        Plan.of(tiny_stated(), **choice)


def test_choices_may_be_arrays_numbers_or_text():
    plan = quick_plan(windows=[60], seeds=np.arange(2), models="cascn", ratios=np.array([0.5, 1]))
    assert (plan.windows, plan.seeds, plan.ratios) == (("60",), (0, 1), (0.5, 0.9, 1.0))
    assert plan.models == ("sage_lstm", "cascn", "trees", "constant")


def test_paired_interval_is_the_textbook_one_when_one_thing_varies():
    rows = [np.arange(400)] * 3
    by_seed = [np.full(400, x) for x in (0.1, 0.3, 0.8)]
    low, high = stats.ttest_1samp([0.1, 0.3, 0.8], 0).confidence_interval()
    assert claims.paired_difference(by_seed, rows) == pytest.approx((0.4, (high - low) / 2))
    same = np.random.default_rng(0).normal(size=400)
    _, margin = claims.paired_difference([same] * 3, rows)
    assert margin == pytest.approx(1.959964 * stats.sem(same, ddof=0))
    _, apart = claims.paired_difference([same] * 3, np.split(np.arange(1200), 3))
    assert apart == pytest.approx(margin / np.sqrt(3))


def test_claims_follow_the_measurements(tmp_path):
    models = [x for x in MODELS if x != "cascn"]
    prepared = runs.Runs.prepare(quick_plan(models=models, ratios=[0.3, 0.8]), tmp_path)
    miss = {"sage_lstm": 1, "vtemporal": 1, "vgraph": 2, "vgraph_mean": 1.5}

    def outcome(trial):
        truth = prepared.dataset(trial).test.log2_growth
        return runs.Outcome({}, truth + (0.1 if trial.ratio == 0.8 else miss.get(trial.model, 3)))

    table = claims.differences(prepared, {x: outcome(x) for x in prepared.plan.trials()})
    found = claims.verdicts(prepared.plan, table).set_index("claim").verdict
    assert found.to_dict() == {
        "baselines": "not fully tested",
        "timing": "holds",
        "top_k": "does not hold",
        "ratio": "undecided",  # Against 0.3; 0.8 is near 0.9.
        "simple": "holds",
    }


def test_data_figures_show_plain_counts():
    dataset = load_dataset(tiny_config())
    events, rows, cascades = (
        dataset.events,
        results.kept_rows(dataset),
        results.kept_cascades(dataset),
    )
    ages = [events.age[events.offsets[x] : events.offsets[x + 1]] for x in rows]
    gaps = [np.diff(x[x < 3600]).mean() if (x < 3600).sum() > 1 else 0 for x in ages]
    np.testing.assert_allclose(figures.mean_gaps(cascades), gaps)
    hours, share = figures.pace(dataset, [3600]).axes[0].lines[0].get_data()
    pooled = np.concatenate(ages)
    expected = [(pooled < 3600 * x).sum() / (pooled < 86400).sum() for x in hours]
    np.testing.assert_allclose(share, expected)
