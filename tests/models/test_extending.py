"""The models of docs/extending.md, as a user would add them."""

import dataclasses
import json
import pathlib
import re
import shutil
import tomllib

import jax
import numpy as np
import pandas as pd
import pytest
from builders import TINY
from forecast_builders import export, today

import cascade_jax
from cascade_jax import UserError, settings
from cascade_jax.config import ModelConfig
from cascade_jax.config.models import DailyConfig
from cascade_jax.data.dataset import load_dataset
from cascade_jax.models import registry, stored
from cascade_jax.models.baselines.constant import Constant
from cascade_jax.storage import archive

ROOT = pathlib.Path(__file__).parents[2]
BLOCKS = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/extending.md").read_text(), re.M | re.S)
STACKED, DECLARATION, COMMANDS, REGISTERING, LOG_LINEAR = BLOCKS


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_an_installed_package_stacks_a_second_lstm(command, tmp_path, monkeypatch):
    ((group, points),) = tomllib.loads(DECLARATION)["project"]["entry-points"].items()
    (installed := tmp_path / "site/stacked-1.0.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: stacked\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        f"[{group}]\nstacked = {points['stacked']}\nbroken = nowhere:X\n"
    )
    (tmp_path / "site/stacked.py").write_text(STACKED)
    monkeypatch.syspath_prepend(tmp_path / "site")
    today().to_csv("today.csv", index=False)
    train, predict = (x.removeprefix("cascade-jax ") for x in COMMANDS.splitlines())
    command(" ".join([train, *(f"--config.{k}={x}" for k, x in TINY.items() if k != "model.name")]))
    registry._registered.clear()  # As in a new process.
    command(predict)
    assert pd.read_csv("forecast.csv").growth.std() > 0

    trained = cascade_jax.load("runs/stacked").trained
    first = type(trained.model).initial(trained.config, load_dataset(trained.config).train)
    lower = [x.weights.params["lower"] for x in (first, trained.model)]
    assert lower[1]["cell"]["hi"]["kernel"].shape == (4, 4)
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).all(), *lower)))
    assert "nowhere:X" in command(f"{train} --config.model.name=broken", 1)
    assert "lower_width" in command(f"{train} --config.model.lower_wdth=2", 1)

    registry._registered.clear()
    monkeypatch.setattr(
        cascade_jax,
        "fit",
        lambda *_, model, config: settings.read("demo", config | {"model.name": model}),
    )
    exec(REGISTERING, variables := {})
    assert variables["model"].model == trained.config.model


def test_a_registered_dataclass_is_fitted_stored_and_loaded(tmp_path):
    exec(LOG_LINEAR, variables := {"__name__": __name__})
    cascade_jax.register_model("log_linear", variables["LogLinear"])
    model = cascade_jax.fit(export(0), "1h", "24h", model="log_linear")
    assert model.metrics["test_msle"] < model.metrics["baselines"]["constant"] * 0.7
    assert not np.array_equal(
        model.trained.model.coefficients, model.trained.scored.model.coefficients
    )
    model.save(tmp_path)
    pd.testing.assert_frame_equal(
        cascade_jax.load(tmp_path).predict(today()), model.predict(today())
    )
    registry._registered.clear()
    with pytest.raises(UserError, match=r"Unknown model\.name 'log_linear'.*register_model"):
        cascade_jax.load(tmp_path)


def test_a_workdir_cannot_have_a_module_imported(tmp_path, monkeypatch):
    workdir = shutil.copytree(ROOT / "tests/format_1/constant", tmp_path / "run")
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    config = json.loads((workdir / "config.json").read_text())
    for name in ("planted", "planted:Model"):
        (workdir / "config.json").write_text(json.dumps(config | {"model": {"name": name}}))
        with pytest.raises(UserError, match="Unknown model"):
            cascade_jax.load(workdir)
    assert not (tmp_path / "ran").exists()


def test_what_could_not_be_stored_or_configured_is_refused():
    class Undecorated(ModelConfig):
        width: int = 3

    @dataclasses.dataclass(frozen=True)
    class Listing(ModelConfig):
        widths: tuple[int, ...] = (1, 2)

    @dataclasses.dataclass(frozen=True)
    class Optional(ModelConfig):
        width: int | None = 3

    for name, cls, message in [
        ("mine", type("Mine", (Constant,), {"section": Optional}), "field width"),
        ("mine", type("Mine", (Constant,), {"section": DailyConfig}), "both DailyModel"),
        ("trees", Constant, "built-in"),
        ("mine", dict, "subclass of"),
        ("mine", type("Mine", (Constant,), {"section": Undecorated}), "must be a dataclass"),
        ("mine", type("Mine", (Constant,), {"section": Listing}), "field widths"),
    ]:
        with pytest.raises(UserError, match=message):
            cascade_jax.register_model(name, cls)


def test_stored_fields_keep_their_types_and_a_new_one_its_default(tmp_path):
    fields = [("by_size", dict[int, float]), ("pair", tuple[int, int]), ("count", int)]
    before = dataclasses.make_dataclass("Before", fields)
    after = dataclasses.make_dataclass("After", [*fields, ("bias", float, 0.5)])
    archive.write(tmp_path / "x.npz", stored.to_tree(before({1: 2.0}, (3, 4), np.int64(5))))
    found = stored.from_tree(after, archive.read(tmp_path / "x.npz"), None)
    assert repr(found) == repr(after({1: 2.0}, (3, 4), 5))
