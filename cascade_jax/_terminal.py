"""How a command talks to its terminal: help, log lines, warnings, and the last word on a signal."""

import contextlib
import io
import logging
import os
import re
import shutil
import signal
import sys
import textwrap
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Self, TextIO

lazy from tqdm import tqdm

lazy from cascade_jax import _files, runtime

STANDARD_OUTPUT = "-"  # As the name of a table to write.
_SECONDS_BETWEEN_LINES = 30
_BAR_LOCK = threading.RLock()
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

logger = logging.getLogger("cascade_jax")


def harmless(text: str) -> str:
    """Spells out control characters, with which a file's name could take over the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def two_columns(rows: Mapping[str, str]) -> str:
    """Names, each beside its wrapped meaning."""
    indent = max(map(len, rows)) + 4
    width = max(min(shutil.get_terminal_size().columns, 100), indent + 30)
    wrapper = textwrap.TextWrapper(width, subsequent_indent=" " * indent, break_on_hyphens=False)
    return "\n".join(wrapper.fill(f"  {name}".ljust(indent) + x) for name, x in rows.items())


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def log_to(stream: TextIO) -> None:
    """Prints the library's log lines, and nothing else's."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # Else one odd id loses a whole table.
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter())
    logger.handlers = [handler]  # A notebook may run several commands in one process.
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.raiseExceptions = False  # A closed pipe, as after `| head`, is no failure.
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax narrates every save.


def bar(**options: Any) -> Any:
    """A tqdm with a lock for threads alone. Its own is a semaphore, which a sudden exit leaks."""
    tqdm.set_lock(_BAR_LOCK)
    return tqdm(**options)


class Bar:
    """A progress bar on a terminal, and elsewhere a line now and then. Without a label, neither."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done, self._said = label, total, 0, time.monotonic()
        shown = label and sys.stderr.isatty()
        self._bar = (
            bar(desc=label, total=total, unit="part", leave=False, delay=1) if shown else None
        )

    def advance(self) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif self._label and time.monotonic() > self._said + _SECONDS_BETWEEN_LINES:
            self._said = time.monotonic()
            logger.info(f"{self._label}: {self._done / self._total:.0%}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def leave(status: int, message: str = "") -> NoReturn:
    """Exits, with any message on standard error."""
    try:
        print(end="", flush=True)
    except OSError as error:  # Python would try again on its way out, and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if status == 0 and not isinstance(error, BrokenPipeError):
            status, message = 1, f"Error: Cannot write to standard output: {error.strerror}."
    if message:
        print(harmless(message), file=sys.stderr)
    sys.exit(status)


def leave_now(status: int, message: str) -> NoReturn:
    """Exits without waiting for work in other threads."""
    say_now(message)
    os._exit(status)


def say_now(message: str) -> None:
    """Writes a line from a signal handler, where `print` could meet a lock that is held."""
    with contextlib.suppress(OSError):
        os.write(2, f"{message}\n".encode())


@contextlib.contextmanager
def on_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Has Ctrl-C and SIGTERM call `handler`. Only the main thread can, so others do nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {x: signal.signal(x, handler) for x in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, usual in earlier.items():
            signal.signal(number, usual or signal.SIG_DFL)  # None: it was not Python's.


def stopping_on_signals() -> contextlib.AbstractContextManager[None]:
    """Makes Ctrl-C and SIGTERM end the process, leaving no file half written.

    An exception would not do: imports turn it into others, and JAX's callbacks swallow it.
    """

    def stop(number: int, _frame: object) -> None:
        _files.abandon()
        leave_now(128 + number, "Stopped.")

    return on_signals(stop)


@contextlib.contextmanager
def without_noise() -> Iterator[None]:
    """Keeps JAX and Orbax from filling the screen when a disk is full.

    JAX warns of every program that it cannot cache; this says so once. Each of Orbax's writes that
    is in flight when another fails prints a traceback, even after the failure has been reported.
    """
    usual_warning, usual_hook, said = warnings.showwarning, sys.unraisablehook, False

    def show(message: Any, *details: Any, **named: Any) -> None:
        nonlocal said
        if not (entry := re.search(r"compilation cache entry for '([^']*)'", str(message))):
            return usual_warning(message, *details, **named)
        folder = sys.modules["jax"].config.jax_compilation_cache_dir
        runtime.drop_damaged(folder, entry[1])
        if not said:
            said = True
            logger.warning(
                f"Note: the cache of compiled programs, {folder}, was damaged, full or read-only. "
                "That only costs time; JAX_COMPILATION_CACHE_DIR names another folder."
            )

    def hook(unraisable: Any) -> None:
        if not issubclass(unraisable.exc_type, RuntimeError):  # Those find their event loop closed.
            usual_hook(unraisable)

    sys.unraisablehook = hook
    with warnings.catch_warnings():
        warnings.filterwarnings("always", ".*persistent compilation cache entry")
        warnings.showwarning = show
        yield
