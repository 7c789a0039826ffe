"""Stopping at a point where the run can be saved, in one process or many."""

import contextlib
import signal

from cascade_jax import _terminal
from cascade_jax.errors import Interrupted
from cascade_jax.training import hosts

_PATIENCE = "\nStopping as soon as the work so far is saved. Ctrl-C again stops at once."


class Stop:
    """A request to stop, which any thread may read."""

    def __init__(self) -> None:
        self.signal_number = 0

    def on_signals(self) -> contextlib.AbstractContextManager[None]:
        """Turns SIGTERM and Ctrl-C into a request. A second Ctrl-C takes effect at once."""

        def request(number: int, _frame: object) -> None:
            self.signal_number = number
            if number == signal.SIGINT:
                signal.signal(number, signal.SIG_DFL)
                _terminal.say_now(_PATIENCE)

        return _terminal.on_signals(request)

    def agree(self, save: bool = False) -> tuple[Interrupted | None, bool]:
        """The error to raise if any process was asked to stop, and whether any wants to `save`.

        Every process must call it at the same points, and all get the same answer.
        """
        wishes = hosts.gather([self.signal_number, save]).max(axis=0)
        return Interrupted(int(wishes[0])) if wishes[0] else None, bool(wishes[1])

    def check(self) -> None:
        """Raises if any process was asked to stop. Call it where nothing is left to save."""
        if error := self.agree()[0]:
            raise error
