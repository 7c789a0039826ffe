"""The Python calls that `benchmarks.everything` times, in a process that has imported nothing yet.

Its one argument is a JSON object: which `calls` to make, their arguments, and an `output` file.
"""

import functools
import json
import pathlib
import sys
from collections.abc import Callable, Iterator

import cascade_jax
from benchmarks import timing

type Calls = Iterator[tuple[str, Callable[[], object]]]
SPANS = {False: {"window": "1h", "horizon": "24h"}, True: {"window": "90", "horizon": "120"}}
_REPEATS = {"": "new", " again": "next"}


def tables(inputs: pathlib.Path, part: str, daily: bool) -> tuple[str, dict[str, str]]:
    """The path of a part's main table, and of any other by its option's name."""
    if daily:
        return f"{inputs}/daily_{part}.csv", {"tweets": f"{inputs}/tweets_{part}.csv"}
    return f"{inputs}/events_{part}.csv", {}


def question(daily: bool) -> dict[str, str]:
    """What `predict` is asked. Every cascade is an hour old, so all are forecast."""
    return {"threshold": "1000"} | ({} if daily else {"age": "1h"})


def fit(name: str, inputs: pathlib.Path, daily: bool, config: dict, workdir: str, **_) -> Calls:
    models = []
    path, others = tables(inputs, "train", daily)
    options = SPANS[daily] | others | {"model": name, "config": config}
    yield "fit", lambda: models.append(cascade_jax.fit(path, **options))
    yield "save", lambda: models[0].save(workdir)
    if inputs.name == "tiny":  # What is saved by repeating it does not depend on the size.
        yield "fit again", lambda: cascade_jax.fit(path, **options, seed=1)


def serve(inputs: pathlib.Path, daily: bool, workdir: str, measures: list[str], **_) -> Calls:
    models = []
    for again in _REPEATS:
        yield f"load{again}", lambda: models.append(cascade_jax.load(workdir))
    model, asked = models[0], question(daily)
    for again, part in _REPEATS.items():
        path, others = tables(inputs, part, daily)
        yield f"predict{again}", functools.partial(model.predict, path, **asked, **others)
    for again in _REPEATS:
        yield f"evaluate{again}", model.evaluate
    for measure in measures:
        for again, part in _REPEATS.items():
            path, others = tables(inputs, part, daily)
            yield f"{measure}{again}", functools.partial(model.whatif, measure, path, **others)


def describe(inputs: pathlib.Path, **_) -> Calls:
    for again, part in _REPEATS.items():
        path = tables(inputs, part, False)[0]
        yield f"describe{again}", lambda x=path: cascade_jax.describe_events(x, **SPANS[False])


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    job["inputs"] = pathlib.Path(job["inputs"])
    calls = {x.__name__: x for x in (fit, serve, describe)}[job["calls"]](**job)
    timed = {step: timing.call(work) for step, work in calls}
    pathlib.Path(job["output"]).write_text(json.dumps(timed))
