"""Several runs at once: seeds, or the values of any config field.

Runs are threads of one process, so they share their imports and compiled programs. Each has a
workdir of its own and gives the result that it would give alone.
"""

import concurrent.futures
import functools
import itertools
import queue
import urllib.parse
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from cascade_jax import _threads, settings
from cascade_jax.config import Config
from cascade_jax.errors import Interrupted, UserError
from cascade_jax.pipeline import experiment
from cascade_jax.training.preemption import Stop


def expand(
    stated: ConfigDict, sweeps: Sequence[str], flags: Iterable[str] = ()
) -> dict[str, Config]:
    """Every combination of sweeps such as "seed=0,1,2", by a name like "seed=1".

    Args:
        flags: The fields that flags gave. Like a swept one, each must belong to some run's model.
    """
    axes: dict[str, list[tuple[str, str]]] = {}
    for sweep in sweeps:
        field, equals, values = sweep.removeprefix("config.").partition("=")
        if not equals:
            raise UserError(f"Cannot read the sweep {sweep!r}. Write it as seed=0,1,2.")
        if field in axes:
            raise UserError(f"{field} is swept twice. List its values once, as in {field}=A,B.")
        axes[field] = [(field, value) for value in values.split(",")]
    swept = [name for _, name in axes.get("model.name", [])]
    settings.refuse_unused(dict.fromkeys([*flags, *axes]), swept or [stated.model.name])
    models = [stated.model.name, *swept]
    return {
        ",".join(map("=".join, choice)): settings.resolved(stated, dict(choice), among=models)
        for choice in itertools.product(*axes.values())
    }


def train_all(
    stated: ConfigDict,
    sweeps: Sequence[str],
    path: epath.PathLike,
    flags: Iterable[str] = (),
    **options: Any,
) -> dict[str, dict[str, Any]]:
    """Trains or resumes each combination in `path/NAME`, and returns their metrics by name."""
    return run_all(
        {
            name: functools.partial(
                experiment.train, own, epath.Path(path) / folder_name(name), **options
            )
            for name, own in expand(stated, sweeps, flags).items()
        }
    )


def folder_name(text: str) -> str:
    """Spells out what a folder's name cannot hold."""
    return urllib.parse.quote(text, safe="=,")


def run_all[Result](runs: Mapping[str, Callable[..., Result]]) -> dict[str, Result]:
    """Starts runs in their order as cores or devices come free, and returns results by name.

    Each is called with the `devices`, `stop` and `label` of a `Run`. One that fails does not hold
    up the others; the first failure is raised once they have ended.
    """
    if jax.process_count() > 1:
        raise UserError("A sweep runs on one host. Give each host a sweep of its own.")
    # One run's steps keep about one core busy, and leave an accelerator idle while it batches.
    devices = jax.local_devices()
    workers = _threads.cores() if devices[0].platform == "cpu" else 2 * len(devices)
    free: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in itertools.islice(itertools.cycle(devices), workers):
        free.put(device)
    stop = Stop()

    def run_one(name: str) -> Result:
        stop.check()
        device = free.get()
        try:
            return runs[name](devices=(device,), stop=stop, label=name)
        except UserError as error:
            raise UserError(f"In the run {name}: {error}") from None
        finally:
            free.put(device)

    with stop.on_signals(), concurrent.futures.ThreadPoolExecutor(workers) as pool:
        pending = {name: pool.submit(run_one, name) for name in runs}
    for future in pending.values():
        if (error := future.exception()) and not isinstance(error, Interrupted):
            raise error  # Even after a signal: it may be that the run could not be saved.
    stop.check()
    return {name: future.result() for name, future in pending.items()}
