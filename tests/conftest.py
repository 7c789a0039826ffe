import gc
import logging
import os
import pathlib
import runpy
import sys

import hypothesis
import pytest

import cascade_jax
from cascade_jax import runtime

# Set through the environment, so that the commands that tests start inherit them.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Tiny runs mostly compile.
os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads spin, and tests run side by side.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(pathlib.Path(".pytest_cache/compiled").resolve())
os.environ["XDG_STATE_HOME"] = str(pathlib.Path(".pytest_cache/state").resolve())

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # All that was imported stays, so no collection need look at it.
    gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Adds the longest training runs.")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")
    runtime.configure()


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("runs with --slow")


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set by its folder's name, or skips the test."""

    def find(name):
        root = os.environ.get("CASCADE_JAX_DATA")
        if not root or not (pathlib.Path(root) / name).exists():
            pytest.skip(f"needs {name} under $CASCADE_JAX_DATA")
        return pathlib.Path(root) / name

    return find


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in `tmp_path`, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "raiseExceptions", logging.raiseExceptions)
    logger = logging.getLogger("cascade_jax")
    monkeypatch.setattr(logger, "propagate", logger.propagate)

    def run(line, status=0):
        name, *flags = line.split() if isinstance(line, str) else line
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(sys, "argv", [name, *flags])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(f"{cascade_jax.__path__[0]}/{name}.py", run_name="__main__")
        printed = "".join(capsys.readouterr())
        assert (stop.value.code or 0) == status, printed
        return printed

    level = logger.level
    yield run
    logger.setLevel(level)
