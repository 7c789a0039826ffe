import dataclasses
import math

import numpy as np
import pytest
from builders import random_cascades, size_lists, tiny_config
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data.dataset import load_dataset
from cascade_jax.data.events import observe
from cascade_jax.evaluation import metrics
from cascade_jax.models.features import questions
from cascade_jax.models.features.prefixes import Prefixes, RunningTotals
from cascade_jax.models.features.summaries import Summaries
from cascade_jax.models.forecaster.network import FrontierExamples
from cascade_jax.pipeline import experiment


@given(size_lists, st.floats(0.01, 10))
def test_features_equal_a_count_by_hand(sizes, window):
    events = random_cascades(sizes[:6]).events
    rows = np.arange(len(events))
    prefixes = Prefixes(RunningTotals(events), rows, np.full(len(rows), window))
    found = prefixes.timing() | prefixes.shape()
    for row in rows:
        part = slice(*events.offsets[row : row + 2])
        age = events.age[part][events.age[part] < window]
        parent, depth = events.parent[part][1 : len(age)], [0]
        for node in parent:
            depth.append(depth[node] + 1)
        children = np.bincount(parent, minlength=2)
        expected = {
            "size": math.log(len(age)),
            "count in last 0.5": math.log1p((age >= window / 2).sum()),
            "since last 1": math.log(1 - age[-1] / window + 1e-3),
            "deepest": math.log1p(max(depth)),
            "direct": math.log1p(children[0]),
            "most children": math.log1p(children[1:].max()),
            "parents, all": (children > 0).sum() / (len(age) + 1),
        }
        assert {name: found[name][row] for name in expected} == pytest.approx(expected)


@given(size_lists, st.floats(0.01, 10))
def test_training_reads_what_a_forecast_would_have_seen(sizes, window):
    """Training looks at whole cascades through a window; a forecast gets only what came before."""
    events = random_cascades(sizes).events
    rows, windows = np.arange(len(sizes)), np.full(len(sizes), window)
    encoded = []
    for source in (events, observe(events, window, 100.0).events):
        summaries = Summaries(window=5.0, tick=0.0, extras=["links"])
        summary = summaries.of(RunningTotals(source), rows, windows, 10 * windows)
        encoded.append(FrontierExamples.of(summary, windows))
    for name, value in vars(encoded[0]).items():
        np.testing.assert_array_equal(value, getattr(encoded[1], name))


def test_examples_stay_within_the_record_and_have_the_right_labels():
    dataset = load_dataset(tiny_config())
    random = np.random.default_rng(0)
    sample = questions.draw(dataset, dataset.train_rows, 2000, random, recency=4.0)
    assert set(sample.rows) & set(dataset.rows) == set(dataset.train_rows)
    assert ((sample.window > 0) & (sample.window < sample.horizon)).all()
    assert (sample.horizon <= 86400).all()
    for row, window, horizon, label in zip(*sample, strict=True):
        age = dataset.events.age[slice(*dataset.events.offsets[row : row + 2])]
        assert label == np.log2(1 + ((window <= age) & (age < horizon)).sum())


def test_the_bootstrap_interval_matches_the_normal_one():
    errors = np.random.default_rng(0).normal(size=2000)
    half = 1.96 * np.std(errors**2) / math.sqrt(2000)
    expected = np.mean(errors**2) + np.array([-half, half])
    assert metrics.bootstrap_interval(errors**2) == pytest.approx(expected, abs=0.01)


def test_the_forecaster_learns_covers_and_resumes(tmp_path):
    fields = {"model__name": "forecaster", "data__simulation__cascades": 1500, "model__views": 6000}
    fields |= {"model__encoders": False, "model__members": 2}
    whole = experiment.train(tiny_config(**fields, train__max_epochs=4), tmp_path / "whole")
    assert whole["test_msle"] < 1.05 * whole["baselines"]["trees"] < whole["baselines"]["constant"]
    assert 0.72 < whole["coverage"] < 0.92
    experiment.train(tiny_config(**fields, train__max_epochs=2), tmp_path / "parts")
    parts = experiment.train(tiny_config(**fields, train__max_epochs=4), tmp_path / "parts")
    assert (parts["curve"], parts["test_msle"]) == (whole["curve"], whole["test_msle"])


def test_on_a_coarse_clock_an_age_counts_whole_ticks():
    dataset = load_dataset(tiny_config())
    events = dataclasses.replace(dataset.events, age=dataset.events.age // 600 * 600)
    summaries = Summaries.of_dataset(
        dataclasses.replace(dataset, events=events), ["links", "clock"]
    )
    totals, rows = summaries.totals(events), np.arange(20)
    early, late = (
        summaries.of(totals, rows, np.full(20, age), np.full(20, 86400.0)).matrix
        for age in (np.nextafter(1200, 1201), 1800.0)
    )
    assert summaries.tick == 600
    np.testing.assert_array_equal(early, late)


def test_the_fingerprint_covers_all_that_the_forecaster_learns_from():
    dataset = load_dataset(tiny_config())
    age = dataset.events.age
    changes = [{}, {"unit_seconds": None}, {"age": np.where(age > 3600, age - 0.5, age)}]
    variants = [dataclasses.replace(dataset.events, **change) for change in changes]
    assert len({dataclasses.replace(dataset, events=x).fingerprint for x in variants}) == 3
