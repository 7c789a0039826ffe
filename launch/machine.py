"""The life of one machine: created, watched while it works, and deleted."""

import contextlib
import shlex
import signal
import time
from collections.abc import Iterator

from launch.gcloud import Commands
from launch.processes import Failure, Stop, capture, say

NOT_DELETED = 3  # The exit status when a machine may still be billed.

_ABSENT, _NO_ANSWER = "ABSENT", "NO_ANSWER"  # Beside the states that gcloud prints.
_READY = {"ACTIVE", "RUNNING"}
_GOING = {"DELETING", "STOPPING", "SUSPENDING"}
_LOST = {*_GOING, _ABSENT, "FAILED", "PREEMPTED", "STOPPED", "SUSPENDED", "TERMINATED"}
_TERMINATED = 128 + signal.SIGTERM
_DISCONNECTED = 255  # ssh's own exit status.
_CONNECT_TRIES = 20
_STEADY_SECONDS = 1800
_DELETE_TRIES = 40  # A request cannot be deleted during the minutes that it is provisioned.
_QUERY_SECONDS, _CHANGE_SECONDS = 60, 1200


class Lost(Exception):
    """The machine was taken away. Another can carry on from the workdir."""


class Machine:
    """A TPU slice or an instance, with all its workers."""

    def __init__(self, commands: Commands, stop: Stop, *, poll_seconds: float) -> None:
        self.commands, self.stop, self.poll_seconds = commands, stop, poll_seconds
        self.name = commands.name
        self._complaint = ""  # What gcloud said when it last failed.

    @contextlib.contextmanager
    def rented(self, *, wait_seconds: float) -> Iterator[None]:
        """Enters once the machine is ready, and deletes it however the block or the wait ends."""
        self._check_unused()
        self.stop.check()
        deadline = time.monotonic() + wait_seconds
        try:
            self._create(deadline)
            self._wait_until_ready(deadline)
            yield
        finally:
            self._delete()

    def run(self, step: str, command: list[str], *, retry_any: bool = False) -> None:
        """Streams a command that is safe to repeat, and repeats it if the connection drops.

        Raises:
            Lost: The machine went away, or told the command to stop.
            Failure: The command failed on a sound machine.
        """
        say(f"{step} on {self.name}.")
        failures = 0
        while failures < _CONNECT_TRIES:
            began = time.monotonic()
            status = self.stop.stream(command, watch=self._check_alive, every=self.poll_seconds)
            if status == 0:
                return
            if status == _TERMINATED:
                raise Lost(f"{self.name} is being shut down.")
            # A connection that held for long does not count against those that follow.
            held = time.monotonic() - began > _STEADY_SECONDS
            failures = 1 if held else failures + 1
            self.stop.pause(self.poll_seconds)  # A preemption takes a moment to show in the state.
            answered = self._check_alive()
            if answered and status != _DISCONNECTED and not retry_any:
                raise Failure(f"{step} failed with status {status}; see above.", status)
            say(f"No connection to {self.name}.")
        raise Failure(f"Gave up on reaching {self.name} after {failures} tries.")

    def _check_unused(self) -> None:
        """Makes sure that whatever has this name from now on is ours to delete."""
        for _ in range(3):
            state = self._state(self.commands.describe)
            if state == _ABSENT:
                return
            if state != _NO_ANSWER:
                raise Failure(f"{self.name} already exists, and was left alone. Launch again.")
            self.stop.pause(self.poll_seconds)
        raise Failure(f"Nothing was created, as gcloud does not answer:\n{self._complaint}")

    def _create(self, deadline: float) -> None:
        say(f"Creating {self.name}. If this launcher is killed, delete it with:\n{self._by_hand()}")
        # No signal interrupts this call: a deletion could overtake the request, and miss it.
        while self._call(self.commands.create, _CHANGE_SECONDS) is None:
            if (
                "ZONE_RESOURCE_POOL_EXHAUSTED" not in self._complaint
            ):  # Compute Engine has no queue.
                raise Failure(f"Cannot create {self.name}:\n{self._complaint}")
            say("The zone has no capacity yet.")
            self._wait(deadline)

    def _wait_until_ready(self, deadline: float) -> None:
        shown = ""
        while (state := self._state(self.commands.describe)) not in _READY:
            if state == "FAILED":
                raise Failure(f"The request for {self.name} FAILED. Check the zone and your quota.")
            if state in _LOST:
                raise Lost(f"{self.name} is {state}.")
            if state != shown:
                say(f"{self.name} is {state}.")
            shown = state
            self._wait(deadline)

    def _wait(self, deadline: float) -> None:
        if time.monotonic() >= deadline:
            raise Failure(f"{self.name} was not ready in time. Raise --wait-hours, or change zone.")
        self.stop.pause(self.poll_seconds)

    def _check_alive(self) -> bool:
        """Raises `Lost` if the machine is; returns whether gcloud could tell."""
        queries = filter(None, (self.commands.describe, self.commands.describe_node))
        states = {self._state(query) for query in queries}
        if lost := states & _LOST:
            raise Lost(f"{self.name} is {min(lost)}.")
        return _NO_ANSWER not in states

    def _delete(self) -> None:
        say(f"Deleting {self.name}.")
        for tries in range(_DELETE_TRIES):
            if self._call(self.commands.delete, _CHANGE_SECONDS) is not None or self._not_found():
                say(f"{self.name} is gone.")
                return
            if tries == 0:
                say(f"Cannot delete it yet; trying on. gcloud said:\n{self._complaint}")
            time.sleep(self.poll_seconds)
        raise Failure(
            f"{self._complaint}\n\n*** {self.name} WAS NOT DELETED AND MAY STILL BE BILLED. ***\n"
            f"Delete it with:\n{self._by_hand()}",
            NOT_DELETED,
        )

    def _by_hand(self) -> str:
        return f"    {shlex.join(self.commands.delete)}"

    def _state(self, query: list[str]) -> str:
        if (output := self._call(query, _QUERY_SECONDS)) is not None:
            return output or "UNKNOWN"
        return _ABSENT if self._not_found() else _NO_ANSWER

    def _call(self, command: list[str], timeout: float) -> str | None:
        """The command's output, or None if it failed."""
        result = capture(command, timeout=timeout)
        if result.returncode == 0:
            return result.stdout.strip()
        self._complaint = result.stderr.strip()
        return None

    def _not_found(self) -> bool:
        """Whether gcloud missed this machine, and not a project or a credentials file."""
        missed = "NOT_FOUND" in self._complaint or "was not found" in self._complaint
        return missed and self.name in self._complaint
