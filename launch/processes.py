"""Child processes and pauses. A signal stops them only where the caller says it is safe."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

_TICK_SECONDS = 0.02


class Failure(Exception):
    """Ends the launch with a message and an exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    """Writes a line to standard error. A closed terminal must not get in the way of cleaning up."""
    with contextlib.suppress(OSError):
        os.write(2, f"[launch] {message}\n".encode(errors="backslashreplace"))


def capture(command: Sequence[str], *, timeout: float) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, in a session of its own so that Ctrl-C does not reach it."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


class Stop:
    """A request to stop. Handlers only note it, so no signal can cut a deletion short."""

    def __init__(self) -> None:
        self.signal_number = 0

    def listen(self, *, limit_seconds: float) -> None:
        """Takes over the signals that end a process. A limit of 0 is none."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGALRM):
            signal.signal(number, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, carry on.
            signal.signal(signal.SIGHUP, self._note)
        signal.setitimer(signal.ITIMER_REAL, limit_seconds)

    def _note(self, number: int, _frame: object) -> None:
        self.signal_number = self.signal_number or number
        say("Stopping. This can take minutes: any machine is deleted first.")

    def check(self) -> None:
        """Raises `Failure` if a stop was requested."""
        if number := self.signal_number:
            cause = "--max-hours" if number == signal.SIGALRM else signal.Signals(number).name
            raise Failure(f"Stopped by {cause}. Run the same command to resume.", 128 + number)

    def pause(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Waits that long, or until the condition holds; returns whether it does."""
        end = time.monotonic() + seconds
        while not until():
            self.check()
            if time.monotonic() >= end:
                return False
            time.sleep(_TICK_SECONDS)
        return True

    def stream(self, command: Sequence[str], *, watch: Callable[[], object], every: float) -> int:
        """Runs a command with its output on ours. `watch` may raise, which ends the command."""
        self.check()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as child:
            try:
                while not self.pause(every, until=lambda: child.poll() is not None):
                    watch()
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)  # With its ssh clients.
        return child.returncode if child.returncode >= 0 else 128 - child.returncode
