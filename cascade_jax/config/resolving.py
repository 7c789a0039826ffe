"""Replacing the fields of a config by their dotted names, with every value read and checked."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from cascade_jax.config.sections import Config
from cascade_jax.errors import UserError

_READERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
}


def flatten(fields: Any, prefix: str = "") -> dict[str, Any]:
    """Lists the leaves of a config, a section or nested mappings by their dotted names."""
    is_section = dataclasses.is_dataclass(fields)
    if not (is_section or hasattr(fields, "keys")):
        return {prefix.removesuffix("."): fields}
    children = vars(fields) if is_section else fields
    return {**flatten(value, f"{prefix}{name}.") for name, value in children.items()}


def resolve(base: Config, fields: Mapping[str, Any]) -> Config:
    """`base` with some fields replaced. Text is read as the field's type, as a flag's is."""
    known = flatten(base)
    for name in fields:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
            section = name.partition(".")[0]
            listed = [x for x in known if x.startswith(f"{section}.")] or known
            hint = f"Did you mean {close[0]}?" if close else f"The fields: {', '.join(listed)}."
            owner = f" for the model {base.model.name}" * (section == "model")
            raise UserError(f"Unknown config field {name!r}{owner}. {hint}")
    return _replaced(base, fields, "")


def _replaced(section: Any, fields: Mapping[str, Any], prefix: str) -> Any:
    types, changed = typing.get_type_hints(type(section), include_extras=True), {}
    for name, value in vars(section).items():
        if dataclasses.is_dataclass(value):
            changed[name] = _replaced(value, fields, f"{prefix}{name}.")
        elif prefix + name in fields:
            changed[name] = _read(prefix + name, fields[prefix + name], types[name])
    return dataclasses.replace(section, **changed)


def _read(name: str, given: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal and given not in arguments:
        raise UserError(f"Unknown {name} {given!r}. Use {' or '.join(arguments)}.")
    kind, *ranges = arguments if origin is Annotated else [hint]
    read, wanted = _READERS.get(kind, (str, "text"))
    try:
        value = read(str(given))
    except KeyError, ValueError:
        raise UserError(f"{name} must be {wanted}, not {given!r}.") from None
    for allows, wording in ranges:
        if not (math.isfinite(value) and allows(value)):
            raise UserError(f"{name} must be {wording}, not {value}.")
    return value
