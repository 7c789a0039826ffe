"""Work shared among the cores. NumPy, Arrow and XLA all release the interpreter's lock."""

import concurrent.futures
import os
from collections.abc import Callable, Iterable
from typing import Any


def cores() -> int:
    """How many this process may use; under Slurm or `taskset`, fewer than the machine has."""
    return os.process_cpu_count() or 1


def each[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], *, most: int = 8
) -> list[Result]:
    """Does `work` on every item, in a thread for each core up to `most`, and keeps the order."""
    if len(items := list(items)) == 1:  # In this thread, where Ctrl-C can interrupt it.
        return [work(items[0])]
    with concurrent.futures.ThreadPoolExecutor(min(cores(), most)) as pool:
        return list(pool.map(work, items))


def in_background[Result](
    work: Callable[..., Result], *arguments: Any
) -> concurrent.futures.Future[Result]:
    """Starts `work` in a thread, which an error or an interrupt in this one does not wait for."""
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(work, *arguments)
    pool.shutdown(wait=False)
    return future
