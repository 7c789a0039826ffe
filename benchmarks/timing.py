"""Clocks that the benchmarks share."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

_RSS_PER_GIGABYTE = 1e9 if sys.platform == "darwin" else 1e9 / 1024
# A child's peak memory starts at its parent's, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # Peak resident memory.


def call(work: Callable[[], object]) -> Finished:
    """Times a call. The memory is this process's peak so far."""
    began, cpu = time.perf_counter(), time.process_time()
    work()
    elapsed, cpu = time.perf_counter() - began, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Finished(elapsed, cpu, peak / _RSS_PER_GIGABYTE)


def seconds(work: Callable[[], object]) -> float:
    """Times a call."""
    return call(work).seconds


def run_module(module: str, *arguments: object, status: int = 0, **environment: str) -> Finished:
    """Times `python -m module` from process start. It must exit with `status`."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    began = time.perf_counter()
    watched = subprocess.run(
        [sys.executable, "-c", _WATCHER, *command],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    elapsed = time.perf_counter() - began
    ended, cpu, peak = watched.stdout.split()
    if int(ended) != status:
        raise ChildProcessError(f"{' '.join(command)} ended with {ended}:\n{watched.stderr}")
    return Finished(elapsed, float(cpu), int(peak) / _RSS_PER_GIGABYTE)
