import os
import pathlib

import hypothesis
import pytest

# Set through the environment, so that the commands that tests start inherit them.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads spin, and tests run side by side.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(pathlib.Path(".pytest_cache/compiled").resolve())

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    from cascade_jax import runtime

    runtime.configure()


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set by its folder's name, or skips the test."""

    def find(name):
        root = os.environ.get("CASCADE_JAX_DATA")
        if not root or not (pathlib.Path(root) / name).exists():
            pytest.skip(f"needs {name} under $CASCADE_JAX_DATA")
        return pathlib.Path(root) / name

    return find
