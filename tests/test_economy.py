"""Work that must not be done: needless imports, needless waits, and more threads than cores."""

import os
import pathlib
import subprocess
import sys
import threading

import pytest

from cascade_jax import _threads

STORED = pathlib.Path(__file__).parent / "format_1"


def test_models_without_a_network_forecast_without_jax_and_leave_it_alone(tmp_path):
    program = f"""
import sys, cascade_jax
cascade_jax.load("{STORED}/constant").predict("{STORED}/today.csv")
cascade_jax.load("{STORED}/hip").predict("{STORED}/daily.csv")
print("jax" in sys.modules)
import jax
print(jax.config.jax_compilation_cache_dir, jax.config.jax_persistent_cache_min_compile_time_secs)
"""
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    imported, cache, least_seconds = printed.split()
    assert imported == "False"
    assert (cache, least_seconds) == ("None", "1.0")


def test_only_configure_touches_jax_and_it_bounds_its_own_cache(tmp_path):
    program = f"""
import os, jax, cascade_jax
from cascade_jax import runtime
jax.config.update("jax_persistent_cache_min_compile_time_secs", 7.0)
before = dict(jax.config.values)
cascade_jax.load("{STORED}/vtemporal").predict("{STORED}/today.csv")
cascade_jax.fit("{STORED}/events.csv.gz", "1h", "24h", model="constant")
assert jax.config.values == before and "XLA_FLAGS" not in os.environ
runtime.configure()
assert jax.config.jax_persistent_cache_min_compile_time_secs == 7
assert jax.config.jax_compilation_cache_dir.startswith("{tmp_path}")
assert jax.config.jax_compilation_cache_max_size > 0
assert "XLA_FLAGS" in os.environ
"""
    environment = {
        name: x for name, x in os.environ.items() if not name.startswith(("JAX_", "XLA_"))
    }
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_keep_to_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert _threads.cores() == 1
        found = _threads.each(lambda x: (x * x, threading.get_ident()), range(50))
    finally:
        os.sched_setaffinity(0, allowed)
    assert [square for square, _ in found] == [x * x for x in range(50)]
    assert len({thread for _, thread in found}) == 1


def test_background_work_holds_up_nobody():
    go = threading.Event()
    future = _threads.in_background(go.wait, 60)
    assert not future.done()
    go.set()
    assert future.result() is True
