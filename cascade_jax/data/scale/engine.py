"""Where the tasks of a large input run: in this process's threads, or on a Dask cluster."""

import concurrent.futures
import contextlib
import errno
import functools
import logging
import os
import pathlib
import shutil
import socket
import tempfile
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
lazy import distributed
lazy import filelock

from cascade_jax import _files, _terminal, _threads
from cascade_jax.data import messages
from cascade_jax.errors import UserError

THREADS = 4  # At most. Each holds a partition.
_PATIENCE = 30  # Seconds to wait for a scheduler, and for its first worker.
_ABANDONED = 60  # Seconds after which a scratch folder must be locked by its owner.
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Engine:
    """Starts nothing until it is used. Its scratch folder and its connection end with it.

    Attributes:
        scheduler: The address of a Dask scheduler; empty for threads.
        scratch: The folder to make its own in; empty for the system's temporary one.
    """

    def __init__(self, scheduler: str | None = None, scratch: Any = None) -> None:
        if not isinstance(scheduler or "", str):
            raise UserError(f"scheduler is an address such as tcp://HOST:8786, not {scheduler!r}.")
        if not _files.is_local(scratch or ""):
            raise UserError("--scratch must be a folder on a disk, and not a bucket.")
        self.scheduler = scheduler or ""
        self.scratch = os.path.expanduser(scratch or "")

    @functools.cached_property
    def folder(self) -> str:
        """Readable by its owner alone, since it holds the users' data."""
        parent = pathlib.Path(self.scratch or tempfile.gettempdir()).absolute()
        prefix = f"cascade_jax-{socket.gethostname()}-"
        with self._on_scratch():
            parent.mkdir(parents=True, exist_ok=True)
            for other in parent.glob(f"{prefix}*.scratch"):
                _remove_abandoned(other)
            folder = pathlib.Path(tempfile.mkdtemp(".scratch", prefix, parent))
            held = contextlib.ExitStack()
            weakref.finalize(self, held.close)
            held.enter_context(_files.removing(folder))
            held.enter_context(filelock.FileLock(folder / "lock", thread_local=False))
        return str(folder)

    @functools.cached_property
    def _client(self) -> Any:
        try:
            client = distributed.Client(self.scheduler, timeout=_PATIENCE, set_as_default=False)
            weakref.finalize(self, client.close)
            client.wait_for_workers(1, timeout=_PATIENCE)
        except ImportError:
            raise UserError('--scheduler needs Dask: pip install "cascade-jax[dask]".') from None
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot use the Dask scheduler at {self.scheduler} ({error}). Start it with "
                "`dask scheduler`, and at least one `dask worker`."
            ) from None
        seen = client.run(os.access, self.folder, os.W_OK)
        if blind := [worker for worker, can in seen.items() if not can]:
            raise UserError(
                f"The worker {blind[0]} cannot write to {self.folder}. Name a folder that all "
                "machines share with --scratch, and run the workers as the same user."
            )
        return client

    def map[Item, Result](
        self, label: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yields `work(item)` in order, and then logs what the tasks did, each message once.

        A task may run twice, if a worker dies. Without a `label` the work is too light to send to
        a cluster or to show, and runs in threads.
        """
        task = functools.partial(_heard, work, os.getpid())
        said: list[messages.Said] = []
        remote = self.scheduler and label
        results = self._remotely(task, items) if remote else _threads.lazily(task, items, THREADS)
        with self._on_scratch(), _terminal.Bar(label, len(items)) as bar:
            for result, records in results:
                said += records
                bar.advance()
                yield result
        messages.repeat(said)
        if label:
            give_back_memory()

    def _remotely(self, task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        client = self._client
        with warnings.catch_warnings(action="ignore"):  # Of a large graph.
            futures = client.map(task, items, pure=False)[::-1]
        try:
            while futures:
                yield futures.pop().result()
        except distributed.KilledWorker as error:
            raise UserError(
                f"Several workers died at the same task, the last being {error.last_worker.address}"
                ". Give each more memory (--memory-limit) or fewer threads. Nothing was written."
            ) from None
        except concurrent.futures.CancelledError:
            raise UserError(
                f"The scheduler at {self.scheduler} was lost. Nothing was written."
            ) from None
        finally:
            for future in futures:
                future.release()

    @contextlib.contextmanager
    def _on_scratch(self) -> Iterator[None]:
        """The readers report their own files, so any other failure is of the scratch folder."""
        try:
            yield
        except OSError as error:
            reason = "it is full" if error.errno in _FULL else error.strerror or error
            raise UserError(
                f"Cannot use the scratch space in {self.scratch or tempfile.gettempdir()}: "
                f"{reason}. Name a folder with 150 bytes free for each row as --scratch. Earlier "
                "results are intact."
            ) from None


def give_back_memory() -> None:
    """Allocators keep what each thread has freed, and the next stage's threads cannot use it."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # The C library's, which NumPy uses.


def _heard(work: Callable[[Any], Any], caller: int, item: Any) -> tuple[Any, list[messages.Said]]:
    if os.getpid() != caller:
        messages.logger.setLevel(logging.INFO)
    with messages.held_back() as said:
        return work(item), said


def _remove_abandoned(folder: pathlib.Path) -> None:
    """Removes the scratch folder of a process that was killed, whose lock is therefore free."""
    with contextlib.suppress(OSError):
        if folder.stat().st_mtime < time.time() - _ABANDONED:
            with filelock.FileLock(folder / "lock", timeout=0):
                shutil.rmtree(folder)
