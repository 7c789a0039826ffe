"""Stopping at a point where the run can be saved, in one process or many."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from cascade_jax.errors import Interrupted


class Stop:
    """A request to stop, which any thread may read."""

    def __init__(self) -> None:
        self.signal_number = 0

    @contextlib.contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turns SIGTERM and Ctrl-C into a request. A second one takes effect at once."""
        # Only the main thread may set handlers, and jax.distributed has its own for SIGTERM.
        if threading.current_thread() is not threading.main_thread() or jax.process_count() > 1:
            yield
            return

        def request(number: int, _frame: object) -> None:
            self.signal_number = number
            signal.signal(number, signal.SIG_DFL)

        earlier = {n: signal.signal(n, request) for n in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def requested(self, steps: Iterable[int] = ()) -> bool:
        """Whether to stop now. All processes pass the steps just taken, and get the same answer."""
        # The processes agree on one exact number, so none may be skipped. They must be training's
        # step numbers, since Orbax reports those to the same service whenever it saves.
        reached = multihost_utils.reached_preemption_sync_point
        if jax.process_count() > 1 and any(map(reached, steps)):
            self.signal_number = signal.SIGTERM
        return bool(self.signal_number)

    def error(self) -> Interrupted:
        """What to raise once the run is saved."""
        return Interrupted(self.signal_number)


def leader_says(decision: bool) -> bool:
    """Process 0's decision, for choices that hang on a clock."""
    if jax.process_count() == 1:
        return decision
    return bool(multihost_utils.broadcast_one_to_all(np.int32(decision)))
