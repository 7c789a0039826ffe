"""Small inputs that several test files share."""

import os
import subprocess
import sys

import numpy as np
from hypothesis import strategies as st

from cascade_jax import defaults, settings
from cascade_jax.config import flatten
from cascade_jax.data.events import Events, observe
from cascade_jax.data.ragged import offsets_of
from cascade_jax.data.tabular import arrow

# 140 training cascades: eight full batches and a short one.
TINY = {
    "model.name": "sage_lstm",
    "data.simulation.cascades": 210,
    "data.simulation.users": 600,
    "data.max_observed": 120,
    "train.max_epochs": 2,
    "train.validations_per_epoch": 2,
}

size_lists = st.lists(st.integers(1, 40), min_size=1, max_size=60).map(np.array)


def tiny_config(**overrides):
    return settings.resolved(tiny_stated(**overrides))


def tiny_stated(**overrides):
    """Field names take a double underscore for the dot."""
    dotted = {name.replace("__", "."): value for name, value in overrides.items()}
    return settings.load_config("demo", TINY | dotted)


def own_fields(model, fields):
    """Those of the dotted fields that a model has."""
    return {name: x for name, x in fields.items() if name in flatten(defaults.of_model(model))}


def tiny_flags(workdir, **overrides):
    fields = TINY | {name.replace("__", "."): value for name, value in overrides.items()}
    return ["--config=demo", f"--workdir={workdir}"] + [
        f"--config.{n}={v}" for n, v in fields.items()
    ]


def start(command, *flags, devices=1, **options):
    return subprocess.Popen(
        [sys.executable, "-m", f"cascade_jax.{command}", *map(str, flags)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | options.pop("env", {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Returns what a command printed, having checked how it ended."""
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def run(command, *flags, status=0, **options):
    return finish(start(command, *flags, **options), status)


def random_cascades(sizes, *, seed=0, num_users=50):
    """Random trees of these sizes, seen whole in a window of 10, with users named by number."""
    random = np.random.default_rng(seed)
    ages = [np.append(0.0, np.sort(random.uniform(0, 10, size - 1))) for size in sizes]
    parents = [[-1, *(random.integers(node) for node in range(1, size))] for size in sizes]
    events = Events(
        ids=arrow.numbered(np.arange(len(sizes)), 1),
        start=np.arange(len(sizes), dtype=float),
        followed=np.full(len(sizes), 100.0),
        offsets=offsets_of(np.asarray(sizes)),
        age=np.concatenate(ages),
        user=random.integers(-1, num_users, sum(sizes), dtype=np.int32),
        parent=np.concatenate(parents).astype(np.int32),
        users=arrow.numbered(np.arange(num_users), 1),
    )
    return observe(events, 10.0, 100.0)


def listed(events):
    """Cascade id to its (user, age, parent's user) in order; "" is anonymous."""
    names = [*events.users.to_pylist(), ""]
    result = {}
    for i, cascade in enumerate(events.ids.to_pylist()):
        own = slice(events.offsets[i], events.offsets[i + 1])
        users = [names[user] for user in events.user[own]]
        parents = [users[parent] if parent >= 0 else None for parent in events.parent[own]]
        result[cascade] = list(zip(users, events.age[own], parents, strict=True))
    return result
