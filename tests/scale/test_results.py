"""Forecasts, backtests and training give the same in partitions as in memory."""

import dataclasses
import functools
import json
import os
import pathlib

import numpy as np
import pandas as pd
import pytest
from forecast_builders import NOW, export, fitted, quick, today
from scale_builders import lake, partitions

import cascade_jax
from cascade_jax import settings
from cascade_jax.data import context
from cascade_jax.data.dataset import load_dataset
from cascade_jax.data.events.reading import read_events
from cascade_jax.reporting import outputs

STORED = pathlib.Path(__file__).parents[1] / "format_5"
SPAN = {"data.window": "1h", "data.horizon": "24h"}


def assert_equal(ours, theirs):
    """Other neighbours in a batch may change the order of float32 sums."""
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("forecaster", {"threshold": 40, "cutoff": 0.3, "ahead": ["1h", "5h"], "now": NOW}),
        ("trees", {"age": "1h", "explain": True}),
    ],
)
def test_forecasts_read_records_of_the_whole(name, question, tmp_path):
    model = fitted(name) if name == "trees" else cascade_jax.load(STORED / name)
    folder = lake(export(1, cascades=150, last=9 * 86400), tmp_path / "lake")
    assert {"author", "participants"} <= set(model.trained.model.reads)
    expected = model.predict(folder, **question, report=tmp_path / "whole.html")
    with partitions(3):
        assert_equal(model.predict(folder, **question, report=tmp_path / "parts.html"), expected)
    assert (
        abs(len((tmp_path / "parts.html").read_text()) - len((tmp_path / "whole.html").read_text()))
        < 50
    )


@pytest.mark.parametrize("count", [1, 5])
def test_the_packaged_model_adapts_to_the_whole(count):
    expected = cascade_jax.forecast(today(), "24h", threshold=50)
    with partitions(count):
        assert_equal(cascade_jax.forecast(today(), "24h", threshold=50), expected)


def test_a_model_that_is_far_off_gives_way_alike(caplog):
    table = export(2, cascades=100)
    table = table[
        table.time < table.groupby("cascade").time.transform("min") + pd.Timedelta("50min")
    ]
    table = table.assign(time=table.time.astype("int64") // 10**6)
    ask = functools.partial(fitted("constant").predict, table, age="1h", end="2d", time_unit="s")
    expected = ask()
    with partitions(2):
        assert_equal(ask(), expected)
    assert caplog.text.count("unlike the training data") == 2


def test_a_backtest():
    replay = functools.partial(fitted("trees").backtest, export(3), threshold=40, every="3h")
    expected = replay()
    with partitions(3):
        found = replay()
    assert expected["reached"] > 10
    rounded = functools.partial(json.loads, parse_float=lambda x: round(float(x), 4))
    assert rounded(json.dumps(found)) == rounded(json.dumps(expected))


def test_training_on_all_is_as_in_memory():
    config = settings.read("events", SPAN)
    expected = load_dataset(config, path=export(0)).fingerprint
    with partitions(3):
        assert load_dataset(config, path=export(0)).fingerprint == expected


def test_a_sample_is_seeded_and_has_the_records_of_the_whole():
    def sample(count, seed=0, table=export(0)):  # noqa: B008
        with partitions(count):
            config = settings.read("events", SPAN | {"data.sample": 2000, "seed": seed})
            return load_dataset(config, path=table)

    data = sample(3)
    assert 1000 < len(data.events.age) <= 2000
    assert (
        data.fingerprint == sample(2, table=export(0)[::-1]).fingerprint != sample(3, 1).fingerprint
    )

    with partitions(3):
        ours, age = data.events.context, np.full(len(data.events), 3600.0)
        groups = ["author", "participants", "recent"]
        columns, stored = [ours.columns(x, age) for x in groups], ours.remembered(groups)
    whole = read_events(export(0))
    books = context.Books(whole, dataclasses.replace(stored, records={}))
    theirs = context.Context(books, data.sampled[1])
    for group, found in zip(groups, columns, strict=True):
        np.testing.assert_allclose(found, theirs.columns(group, age), atol=1e-6)
        np.testing.assert_allclose(
            ours.columns(group, 9 * age), theirs.columns(group, 9 * age), atol=0.2
        )
        record, expected = stored.records[group], books.record(group)
        order = pd.Index(record.keys.to_pylist()).get_indexer(expected.keys.to_pylist())
        for name, standing in expected.standings.items():
            np.testing.assert_allclose(record.standings[name].sums[order], standing.sums, atol=1e-6)


def test_a_sample_is_the_same_if_the_input_was_read_at_once_and_needs_no_named_author():
    table = export(0).assign(user=lambda x: x.user.where(x.parent.notna()))
    config = settings.read("events", SPAN | {"data.sample": 2000})
    at_once = load_dataset(config, path=table)
    with partitions(2):
        assert load_dataset(config, path=table).fingerprint == at_once.fingerprint
    assert len(at_once.events.context.remembered(["author"]).records["author"].keys) == 0


def test_an_earlier_folder_survives_a_failure_to_replace_it(tmp_path, monkeypatch):
    outputs.write_table(pd.DataFrame({"a": [1]}), folder := f"{tmp_path}/out/")
    rename = os.rename

    def failing(source, target):
        if pd.read_parquet(source).a[0] == 2 and str(target).endswith("/out"):
            raise OSError(28, "No space left on device")
        rename(source, target)

    monkeypatch.setattr(os, "rename", failing)
    with pytest.raises(cascade_jax.UserError, match="No space"):
        outputs.write_table(pd.DataFrame({"a": [2]}), folder)
    assert pd.read_parquet(folder).a.tolist() == [1]
    assert os.listdir(tmp_path) == ["out"]


def test_a_model_of_a_sample_is_backtested_on_all_of_its_test_period(tmp_path):
    export(0).to_csv(path := tmp_path / "events.csv", index=False)
    with partitions(2):
        config = quick("trees") | {"data.sample": 2500, "data.max_observed": 0}
        model = cascade_jax.fit(path, "1h", "24h", model="trees", config=config)
        found = model.backtest(threshold=40, every="6h")
    assert found["cascades"] > 1.3 * 0.15 * model.metrics["cascades"]


def test_a_folder_gets_parts_and_is_replaced_only_if_it_is_an_earlier_output(command, tmp_path):
    lake(today(), tmp_path / "lake")
    line = "predict --input=lake --horizon=24h --output="
    printed = command(line + "whole.csv")
    with partitions(3):
        assert command(line + "parts.csv") == printed.replace("whole", "parts")
        command(line + "out/")
        assert len(list((tmp_path / "out").glob("*.parquet"))) == 2
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()
    parts = pd.read_parquet(tmp_path / "out")
    command(line + "out")
    assert_equal(pd.read_parquet(tmp_path / "out"), parts)
    assert len(list((tmp_path / "out").glob("*.parquet"))) == 1
    (tmp_path / "out/notes.txt").write_text("Mine.")
    assert "holds other files" in command(line + "out/", status=1)
    assert "also an input" in command(line + "lake/", status=1)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["lake", "out", "parts.csv", "whole.csv"]
