"""Finding, changing and checking configs."""

import copy
import difflib
import math
import pathlib
import runpy
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from cascade_jax import defaults
from cascade_jax.errors import UserError

_PACKAGE = pathlib.Path(__file__).parent
# A wheel carries the configs inside the package; a checkout has them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").exists() else _PACKAGE.parent / "configs"
_READERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
}


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Runs a config file, or the packaged one of that name, and applies dotted overrides."""
    path = pathlib.Path(name)
    if not path.is_file():
        packaged = {file.stem: file for file in sorted(CONFIGS.glob("*.py"))}
        if name not in packaged:
            raise UserError(
                f"No config file {name!r}. Give a path, or one of {', '.join(packaged)}."
            )
        path = packaged[name]
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise UserError(f"Cannot run get_config() of {path}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() of {path} must return the config, not {config!r}.")
    return override(config, overrides or {})


def flatten(fields: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Lists the leaves of nested fields by their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        nested = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a checked copy with dotted fields replaced; text is read as the field's type.

    Fields that no file or override has set take the defaults of `model.name`.
    """
    flat = flatten(config)
    for name, value in overrides.items():
        if name not in flat:
            close = difflib.get_close_matches(name, flat, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The fields: {', '.join(flat)}."
            raise UserError(f"Unknown config field {name!r}. {hint}")
        read, wanted = _READERS.get(type(flat[name]), (str, "text"))
        try:
            flat[name] = read(str(value))
        except (KeyError, ValueError):
            raise UserError(f"{name} must be {wanted}, not {value!r}.") from None
    _check(flat)
    changed = copy.deepcopy(config)
    changed.update_from_flattened_dict({name: flat[name] for name in overrides})
    for name, value in _own_defaults(changed.model.name).items():
        section, field = name.split(".")
        if isinstance(changed[section], defaults.Section):
            changed[section].set_default(field, value)
    return changed


def from_stored(fields: Mapping[str, Any]) -> ConfigDict:
    """Rebuilds a config from JSON. Fields added since it was stored keep their defaults."""
    return override(defaults.get_config(), flatten(fields))


def _own_defaults(model: str) -> dict[str, Any]:
    """A model's defaults for the fields in which models differ."""
    common = defaults.get_config()
    varying = {name: common[name] for fields in defaults.BY_MODEL.values() for name in fields}
    return varying | defaults.BY_MODEL.get(model, {})


def _check(flat: dict[str, Any]) -> None:
    for name, value in flat.items():
        if name in defaults.CHOICES and value not in defaults.CHOICES[name]:
            raise UserError(f"Unknown {name} {value!r}. Use {' or '.join(defaults.CHOICES[name])}.")
        if isinstance(value, str | bool) or name.startswith("data."):
            continue  # The data layer checks its own numbers.
        allowed, wording = defaults.RANGES.get(name, defaults.POSITIVE)
        if not (math.isfinite(value) and allowed(value)):
            raise UserError(f"{name} must be {wording}, not {value}.")
