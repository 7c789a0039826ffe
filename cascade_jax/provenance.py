"""Finding a run's own data again."""

import pathlib
from collections.abc import Callable
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from cascade_jax import files, settings
from cascade_jax.data import daily_reading
from cascade_jax.errors import UserError
from cascade_jax.workdir import Workdir

_PATHS = ("path", "items", "tweets", "global_graph")
_OTHER_DATA = "or name other data to score with --input."


def training_files(config: ConfigDict, workdir: Workdir | None) -> list[dict[str, str]]:
    """Where `data.path` and the files that go with it may be now, likeliest first.

    A relative path counted from wherever training ran, which is usually above the workdir.
    """
    stored = {f"data.{x}": config.data[x] for x in _PATHS if config.data[x]}
    if not all(map(files.is_local, stored.values())):
        return [stored]
    folders = [pathlib.Path.cwd()]
    if workdir is not None and files.is_local(workdir.path):
        inside = pathlib.Path(workdir.path).resolve()
        folders += [inside, *inside.parents]
    found = []
    for folder in folders:
        paths = {name: folder / pathlib.Path(x).expanduser() for name, x in stored.items()}
        named = {name: str(path) for name, path in paths.items()}
        if named not in found and all(path.exists() for path in paths.values()):
            found.append(named)
    return found


def protected(config: ConfigDict, workdir: Workdir, *sources: str) -> list[Any]:
    """The files that an output must not replace: `sources`, the run's own, and its data."""
    paths: list[Any] = [x for x in sources if x]
    paths += [*place.values() for place in training_files(config, workdir)]
    folders = [x for path in paths if (x := epath.Path(path).expanduser()).is_dir()]
    paths += [*daily_reading.tables_in(folder).values() for folder in folders]
    return [*paths, workdir.config_file, workdir.metrics_file, workdir.model_file]


def read_training(
    config: ConfigDict,
    fingerprint: str,
    workdir: Workdir | None,
    load: Callable[[ConfigDict], Any],
) -> Any:
    """Has `load` read and split a run's own data again, and refuses it unless it is as it was."""
    data = config.data
    if not (data.name or data.path):
        raise UserError(
            "This model was fitted to a DataFrame, which is not stored. Name the data to score "
            "with --input."
        )
    places = training_files(config, workdir)
    if not places:
        names = " and ".join(data[x] for x in _PATHS if data[x])
        raise UserError(
            f"Cannot find the training data, {names}. Run this where train ran, run train again "
            f"with the new data.path (it resumes, and notes the place), {_OTHER_DATA}"
        )
    problem = ""
    for place in places:
        try:
            dataset = load(settings.override(config, place))
        except UserError as error:
            problem = f" ({error})"
            continue
        if dataset.fingerprint == fingerprint:
            return dataset
    raise UserError(
        f"The data in {places[0].get('data.path', data.name)} has changed since training{problem}, "
        f"so its test set is not the one that was held out. Restore it, {_OTHER_DATA}"
    )
