"""Events for a trained model: new ones, read as its own were, and its own again."""

import pathlib
from typing import Any

from ml_collections import ConfigDict

from cascade_jax import settings
from cascade_jax.data import event_table, reading, units
from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.data.events import Events
from cascade_jax.errors import UserError
from cascade_jax.trained import Trained
from cascade_jax.workdir import Workdir

_PATHS = ("path", "items", "tweets", "global_graph")
_OTHER_DATA = "or name other events to score with --input."


def read_new(trained: Trained, source: reading.Source, **fields: Any) -> Events:
    """Reads events in their own unit; `fields` are those of `reading.read_events`."""
    data = trained.config.data
    precedent = reading.Precedent(
        columns=event_table.parse_columns(data.columns),
        unit_seconds=units.parse_unit(data.time_unit) if data.time_unit else None,
        unitless=trained.unit_seconds is None,
    )
    return reading.read_events(source, precedent=precedent, counting=data.counting, **fields)


def training_files(config: ConfigDict, workdir: Workdir | None) -> list[dict[str, str]]:
    """Where `data.path` and the files that go with it may be now, likeliest first.

    A relative path counted from wherever training ran, which is usually above the workdir.
    """
    stored = {f"data.{x}": config.data[x] for x in _PATHS if config.data[x]}
    if any("://" in path for path in stored.values()):
        return [stored]
    folders = [pathlib.Path.cwd()]
    if workdir is not None and workdir.is_local:
        inside = pathlib.Path(workdir.path).resolve()
        folders += [inside, *inside.parents]
    found = []
    for folder in folders:
        paths = {name: folder / pathlib.Path(x).expanduser() for name, x in stored.items()}
        named = {name: str(path) for name, path in paths.items()}
        if named not in found and all(path.exists() for path in paths.values()):
            found.append(named)
    return found


def read_training(config: ConfigDict, fingerprint: str, workdir: Workdir | None) -> Dataset:
    """Reads and splits a run's own data again, and refuses it unless it is as it was."""
    data = config.data
    if not (data.name or data.path):
        raise UserError(
            "This model was fitted to a DataFrame, which is not stored. Name the events to score "
            "with --input."
        )
    places = training_files(config, workdir)
    if not places:
        files = " and ".join(filter(None, [data.path, data["items"]]))
        raise UserError(
            f"Cannot find the training data, {files}. Run this where train ran, run train again "
            f"with the new data.path (it resumes, and notes the place), {_OTHER_DATA}"
        )
    problem = ""
    for place in places:
        try:
            dataset = load_dataset(settings.override(config, place))
        except UserError as error:
            problem = f" ({error})"
            continue
        if dataset.fingerprint == fingerprint:
            return dataset
    raise UserError(
        f"The data in {places[0].get('data.path', data.name)} has changed since training{problem}, "
        f"so its test cascades are not those that were held out. Restore it, {_OTHER_DATA}"
    )
