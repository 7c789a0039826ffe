"""From config files and flags to a resolved `Config`.

A config file's `get_config()` returns a ConfigDict that holds what the file states. Flags state
more. `resolved` then fills in the model's defaults, and checks the whole.
"""

import pathlib
import runpy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from cascade_jax import defaults
from cascade_jax.config import Config, flatten, resolve
from cascade_jax.errors import UserError

_PACKAGE = pathlib.Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").exists() else _PACKAGE.parent / "configs"


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """What a config file states, or the packaged one of that name, with dotted overrides.

    If those name another model, what the file states for its own model alone is left out.
    """
    path = pathlib.Path(name)
    if not path.is_file():
        packaged = {file.stem: file for file in sorted(CONFIGS.glob("*.py"))}
        if name not in packaged:
            raise UserError(
                f"No config file {name!r}. Give a path, or one of {', '.join(packaged)}."
            )
        path = packaged[name]
    try:
        stated = flatten(runpy.run_path(str(path))["get_config"]())
        model = stated["model.name"]
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise UserError(f"Cannot run get_config() of {path}: {error}") from error
    overrides = overrides or {}
    stated["model.name"] = overrides.get("model.name", model)
    return defaults.get_config(_own(stated, [model]) | dict(overrides))


def resolved(
    stated: ConfigDict, overrides: Mapping[str, Any] | None = None, *, among: Iterable[str] = ()
) -> Config:
    """The typed config for what is stated. A field that its model does not have is refused.

    Args:
        among: The other models of a comparison. A field of theirs is passed over instead.
    """
    fields = _own(flatten(stated) | dict(overrides or {}), among)
    return resolve(defaults.of_model(fields["model.name"]), fields)


def refuse_unused(fields: Mapping[str, Any], models: Sequence[str]) -> None:
    """Refuses any of the dotted `fields` that none of the models of a comparison has."""
    known = {*flatten(defaults.of_model(x)) for x in models}
    resolve(defaults.of_model(models[0]), {k: x for k, x in fields.items() if k not in known})


def read(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Loads a config file and resolves it."""
    return resolved(load_config(name, overrides))


def _own(fields: dict[str, Any], others: Iterable[str]) -> dict[str, Any]:
    """Leaves out the fields that one of the `others` has, and the model that is named lacks."""
    model = fields["model.name"]
    if not (theirs := {*flatten(defaults.of_model(x)) for x in others if x != model}):
        return fields
    foreign = theirs - flatten(defaults.of_model(model)).keys()
    return {name: value for name, value in fields.items() if name not in foreign}
