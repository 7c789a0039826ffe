"""A workdir can be handed on: it holds no names, series or absolute paths."""

import shutil

import daily_builders
import forecast_builders
import numpy as np
import pandas as pd
import pytest

import cascade_jax
from cascade_jax.models.registry import DAILY_MODELS


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def assert_absent(stored, *columns):
    names = {name for column in columns for name in column.dropna() if len(name) >= 6}
    assert names and not [name for name in names if name.encode() in stored]


@pytest.mark.parametrize("name", ["features"])  # test_contract.py has every model, but no refit.
def test_no_name_is_stored_yet_users_are_recognised(tmp_path, name):
    table = forecast_builders.export(0, cascades=60)
    for column in ("cascade", "user", "parent"):
        table[column] = ("named " + table[column]).where(table[column] > "")
    model = cascade_jax.fit(table, "1h", "24h", model=name, config=forecast_builders.quick(name))
    model.save(tmp_path)
    assert_absent(everything_in(tmp_path), table.cascade, table.user)
    known = table[table.cascade.isin(table.cascade.unique()[:12])]
    forecast_builders.assert_same(
        *(x.predict(known, age="1h") for x in (model, cascade_jax.load(tmp_path)))
    )


@pytest.mark.parametrize("name", DAILY_MODELS)
def test_nor_any_item_channel_author_or_series(tmp_path, name):
    model, (table, tweets) = daily_builders.fitted(name), daily_builders.tables()
    model.save(tmp_path)
    stored = everything_in(tmp_path)
    assert_absent(stored, table["item"], table.channel, tweets.user)
    for views in table.groupby("item").views.agg(list):
        assert not any(np.array(views[:5], x).tobytes() in stored for x in "fdiq")
    pd.testing.assert_frame_equal(
        *(x.predict(table, tweets=tweets) for x in (model, cascade_jax.load(tmp_path)))
    )


def test_no_absolute_path_is_stored_yet_the_data_is_found(command, tmp_path):
    (data := tmp_path / "private/events.csv").parent.mkdir()
    forecast_builders.export(0).to_csv(data, index=False)
    flags = "--config.data.window=1h --config.data.horizon=24h --config.model.name=vtemporal"
    flags += f" --config.train.max_epochs=1 --config.data.path={data}"
    command(f"train --config=events {flags} --workdir={tmp_path}/private/run")
    stored = everything_in(tmp_path / "private/run")
    assert b"private" not in stored and tmp_path.name.encode() not in stored
    model = cascade_jax.load(shutil.move(tmp_path / "private/run", tmp_path / "moved"))
    assert model.evaluate()["test_msle"] == pytest.approx(model.metrics["test_msle"], rel=1e-4)
