"""Finding a run's own data again."""

import itertools
import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

from cascade_jax import _files
from cascade_jax.config import Config, flatten, resolve
from cascade_jax.errors import UserError
from cascade_jax.storage import places
from cascade_jax.storage.workdir import Workdir


def training_files(config: Config, workdir: Workdir | None) -> list[dict[str, str]]:
    """Where `data.path` and the files that go with it may be now, likeliest first.

    A relative path counted from wherever training ran, which is usually above the workdir.
    """
    fields = flatten(config)
    stored = {name: fields[name] for name in places.DATA_FIELDS if fields[name]}
    folders, noted = [pathlib.Path.cwd()], None
    if workdir is not None:
        noted = places.recalled(stored, workdir.read_config()[1])
        if _files.is_local(workdir.path):
            inside = pathlib.Path(workdir.path).resolve()
            folders += [inside, *inside.parents]
    found = []
    for paths, folder in itertools.product([x for x in (noted, stored) if x is not None], folders):
        local = {
            k: folder / pathlib.Path(x).expanduser() for k, x in paths.items() if _files.is_local(x)
        }
        named = paths | {name: str(path) for name, path in local.items()}
        if named not in found and all(map(_files.is_present, local.values())):
            found.append(named)
    return found


def _find_training(config: Config, workdir: Workdir | None) -> list[Config]:
    """The config with each of `training_files`; at least one."""
    if not (config.data.name or config.data.path):
        raise UserError(
            "This model was fitted to a DataFrame, which is not stored. Name data with --input."
        )
    if not (found := training_files(config, workdir)):
        fields = flatten(config)
        names = " and ".join(fields[x] for x in places.DATA_FIELDS if fields[x])
        raise UserError(
            f"Cannot find the training data, {names}. Run this where train ran, or run train again "
            f"with the new data.path: it resumes, and notes the place. Or name data with --input."
        )
    return [resolve(config, paths) for paths in found]


def files_among(sources: Sequence[Any]) -> list[Any]:
    """The paths among some inputs, which may also be tables, lists or blank."""
    listed = [*files_among(x) for x in sources if isinstance(x, list | tuple)]
    return listed + [x for x in sources if isinstance(x, str | os.PathLike) and x]


def protected(config: Config | None, workdir: Workdir | None, *sources: Any) -> list[Any]:
    """The files that an output must not replace: `sources`, the run's own, and its data."""
    paths = files_among(sources)
    if config is not None:
        paths += [*place.values() for place in training_files(config, workdir)]
    if workdir is None:
        return paths
    own = [workdir.config_file, workdir.metrics_file, workdir.model_file, workdir.evaluation_file]
    return [*paths, *own, workdir.backtest_file]


def read_training(
    config: Config,
    fingerprint: str,
    workdir: Workdir | None,
    load: Callable[[Config], Any],
) -> Any:
    """Has `load` read and split a run's own data again, and refuses it unless it is as it was."""
    found, problem = _find_training(config, workdir), ""
    for placed in found:
        try:
            dataset = load(placed)
        except UserError as error:
            problem = f" ({error})"
            continue
        if dataset.fingerprint == fingerprint:
            return dataset
    raise UserError(
        f"The data in {found[0].data.path or config.data.name} has changed since training, or this "
        f"release reads it differently{problem}. Restore it, or name data with --input."
    )
