"""Work shared among the cores. NumPy, Arrow and XLA all release the interpreter's lock."""

import concurrent.futures
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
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


def lazily[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[Result]:
    """Like `each`, but it holds only a few items and results at a time."""
    items, threads = iter(items), min(cores(), most)
    first = list(itertools.islice(items, 2 * (threads > 1)))
    if len(first) < 2:
        yield from map(work, itertools.chain(first, items))
        return
    items = itertools.chain(iter(first), items)
    del first
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=threads + 1)


def in_background[Result](
    work: Callable[..., Result], *arguments: Any
) -> concurrent.futures.Future[Result]:
    """Starts `work` in a thread, which an error or an interrupt in this one does not wait for."""
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(work, *arguments)
    pool.shutdown(wait=False)
    return future
