"""Finding, changing and checking configs."""

import contextvars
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
_IN_A_FILE = contextvars.ContextVar("in_a_file", default=False)
# A config carries, beside its fields, what they would be for other models. Its values alone cannot
# tell a default from a field that was set to the same, and a file may compute from a default.
_BY_MODEL = "_by_model"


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
    overrides = overrides or {}
    try:
        build = runpy.run_path(str(path))["get_config"]
        config = build()
        model = overrides.get("model.name", config.model.name)
        if not _IN_A_FILE.get():  # Else the outer file's model decides the defaults.
            by_model, config = _for_each_model(build), _run(build, model)
            vars(config)[_BY_MODEL] = by_model
        config.model.name = model
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise UserError(f"Cannot run get_config() of {path}: {error}") from error
    return override(config, overrides)


def flatten(fields: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Lists the leaves of nested fields by their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        nested = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a checked copy with dotted fields replaced; text is read as the field's type.

    Another `model.name` brings that model's own defaults with it, for the fields that no file or
    override has set.
    """
    flat = flatten(config)
    by_model = vars(config).get(_BY_MODEL) or _for_each_model(defaults.get_config)
    models = flat["model.name"], overrides.get("model.name", flat["model.name"])
    before, after = (by_model.get(model, by_model[""]) for model in models)
    flat |= {x: after[x] for x in flat if x in after and flat[x] == before.get(x) != after[x]}
    for name, value in overrides.items():
        if name not in flat:
            close = difflib.get_close_matches(name, flat, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The fields: {', '.join(flat)}."
            raise UserError(f"Unknown config field {name!r}. {hint}")
        read, wanted = _READERS.get(type(flat[name]), (str, "text"))
        try:
            flat[name] = read(str(value))
        except KeyError, ValueError:
            raise UserError(f"{name} must be {wanted}, not {value!r}.") from None
    _check(flat)
    changed = config.copy_and_resolve_references()
    changed.update_from_flattened_dict(flat)
    stated = {name: flat[name] for name in overrides}
    vars(changed)[_BY_MODEL] = {model: fields | stated for model, fields in by_model.items()}
    return changed


def refits(config: ConfigDict) -> bool:
    """Whether a run goes on to learn from what it held out. Named data sets and folds never do."""
    return config.train.refit and not config.data.name and config.data.fold < 0


def from_stored(fields: Mapping[str, Any]) -> ConfigDict:
    """Rebuilds a config from JSON. Fields added since it was stored keep their defaults."""
    return override(defaults.get_config(), flatten(fields))


def _run(build: Callable[[], ConfigDict], model: str) -> ConfigDict:
    """Runs a file's `get_config` on a model's own defaults, and so any file that it builds on."""
    token = _IN_A_FILE.set(True)
    try:
        with defaults.of_model(model):
            return build()
    finally:
        _IN_A_FILE.reset(token)


def _for_each_model(build: Callable[[], ConfigDict]) -> dict[str, dict[str, Any]]:
    """The fields that `build` gives each model with defaults of its own, and under "" the rest."""
    return {model: flatten(_run(build, model)) for model in ("", *defaults.BY_MODEL)}


def _check(flat: dict[str, Any]) -> None:
    for name, value in flat.items():
        if name in defaults.CHOICES and value not in defaults.CHOICES[name]:
            raise UserError(f"Unknown {name} {value!r}. Use {' or '.join(defaults.CHOICES[name])}.")
        if isinstance(value, str | bool) or name.startswith("data."):
            continue  # The data layer checks its own numbers.
        allowed, wording = defaults.RANGES.get(name, defaults.POSITIVE)
        if not (math.isfinite(value) and allowed(value)):
            raise UserError(f"{name} must be {wording}, not {value}.")
