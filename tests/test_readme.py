"""Runs the commands and the Python that the README shows, in order, from an empty folder.

They share one process, for which this file is also the script. The settings below make them small.
"""

import gzip
import importlib.util
import logging
import os
import pathlib
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

from cascade_jax import settings
from cascade_jax.data import hepph

ROOT = pathlib.Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

SMALL_FORECASTER = {"model.views": 600, "model.encoders": False, "data.simulation.cascades": 200}
SMALL_FIELDS = {  # By config.
    "demo": SMALL_FORECASTER,
    "events": SMALL_FORECASTER,
    "views": {"model.trees": False},
    "hepph": {"train.batch_size": 128},
}
SMALL_FLAGS = {  # For the commands that hold the key. The last of two equal flags counts.
    "simulate": ["--cascades=200"],
    "--videos": ["--videos=30"],
    "reproduce": ["--models=sage_lstm", "--seeds=0", "--ratios="],
}


def write_citations(folder, papers=120):
    """Stands in for HEP-PH: a paper a month, which cites about a third of the last 48."""
    random = np.random.default_rng(0)
    months = np.datetime64("1993-01") + np.arange(papers, dtype="timedelta64[M]")
    pairs = [(x, y) for x in range(papers) for y in range(max(x - 48, 0), x)]
    tables = {
        hepph.CITATIONS: [pair for pair in pairs if random.random() < 0.35],
        hepph.DATES: enumerate(months.astype("datetime64[D]")),
    }
    folder.mkdir(parents=True)
    for name, rows in tables.items():
        (folder / name).write_bytes(gzip.compress("".join(f"{x}\t{y}\n" for x, y in rows).encode()))


def output_of(*words, cwd=ROOT, env=None):
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(script):
    """Knows the programs that the README and the Makefile call, and fails on any other."""
    for line in script.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        words += [x for key, flags in SMALL_FLAGS.items() if key in " ".join(words) for x in flags]
        print("$", *words)
        match [pathlib.Path(x).name for x in words[:1]] + words[1:]:
            case ["make", target]:
                options = ["--dry-run", "--always-make", "--no-print-directory"]
                run_script(output_of("make", *options, f"PYTHON={sys.executable}", target))
            case ["cascade-jax", name, *flags]:
                run_command(name, flags)
            case ["python", "-m", module, *flags] if module.startswith("cascade_jax."):
                run_command(module.removeprefix("cascade_jax."), flags)
            case ["python", "-m", "pytest", *flags]:  # It only lists tests, or it would never end.
                listing = ["--collect-only", "-q", "tests/test_docs.py"]
                assert "::test_" in output_of(sys.executable, "-m", "pytest", *flags, *listing)
            case ["python", "-m", "pip", "install", *_]:  # These tests run on its result.
                for extras in re.findall(r"\.\[(.*)\]", line):
                    assert set(extras.split(",")) <= set(PROJECT["optional-dependencies"])
            case [] | [_, "-m", "venv", ".venv"] | ["touch", *_]:
                pass
            case _:
                raise AssertionError(f"Cannot run {line}")


def run_command(name, flags):
    sys.argv = ["cascade-jax", name, *flags]
    with pytest.raises(SystemExit) as stop:
        pkgutil.resolve_name(PROJECT["scripts"]["cascade-jax"])()
    logging.getLogger("cascade_jax").handlers.clear()
    lacks_extra = name == "parity" and not importlib.util.find_spec("torch_geometric")
    assert (stop.value.code or 0) == int(lacks_extra)


def follow_the_readme():
    """Leaves the Python example's forecast in python.csv."""
    load_config = settings.load_config

    def load_small(name, overrides=None):
        small = SMALL_FIELDS[pathlib.Path(name).stem] | {"train.max_epochs": 1}
        return load_config(name, small | dict(overrides or {}))

    settings.load_config, variables = load_small, {}
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", readme, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(code, variables)
        else:
            run_script(code)
    variables["forecast"].to_csv("python.csv", index=False)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_every_example_runs(tmp_path, monkeypatch):
    write_citations(tmp_path / "data/hepph")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    env = {"CASCADE_JAX_DATA": str(tmp_path / "data")}
    printed = output_of(sys.executable, __file__, cwd=tmp_path, env=os.environ | env)
    assert "-m pytest" in printed and "cascade_jax.parity" in printed

    monkeypatch.chdir(tmp_path)
    for workdir in ("demo", "paper"):
        assert b"<img" in (tmp_path / "runs" / workdir / "report.html").read_bytes()
    assert "alerts would have caught" in printed or "no cascade reached" in printed
    assert b"to watch" in (tmp_path / "runs/demo/today.html").read_bytes()
    assert set(pd.read_csv("runs/demo/forecast.csv").status) == {"open", "complete"}
    from_python, from_commands = pd.read_csv("python.csv"), pd.read_csv("forecast.csv")
    from_commands = from_commands.drop(columns="alert")  # Only the commands ran a backtest.
    pd.testing.assert_frame_equal(from_python, from_commands, check_dtype=False)
    views = pd.read_csv("views.csv")
    assert views.item[::3].tolist() == pd.read_csv("daily.csv").item.unique().tolist()
    assert views.views.between(views.views_low, views.views_high).all()
    assert pd.read_csv("gain.csv").views.sum() > 0
    assert (tmp_path / "runs/hepph/model.npz").exists()


if __name__ == "__main__":
    follow_the_readme()
