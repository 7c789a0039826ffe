"""Clocks that the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float
    gigabytes: float  # Peak resident memory.


def seconds(work: Callable[[], object]) -> float:
    """Times a call."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run_module(module: str, *arguments: object, **environment: str) -> Finished:
    """Times `python -m module` from process start, in a process of its own."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, "-m", module, *map(str, arguments)]
    began = time.perf_counter()
    peak = int(subprocess.check_output(command, env=os.environ | environment))
    elapsed = time.perf_counter() - began
    return Finished(elapsed, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))
