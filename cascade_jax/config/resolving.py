"""Replacing the fields of a config by their dotted names, with every value read and checked."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from cascade_jax.config.sections import Config, ModelConfig
from cascade_jax.errors import UserError

_READERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
}


def flatten(fields: Any, prefix: str = "") -> dict[str, Any]:
    """Lists the leaves of a config, a section or nested mappings by their dotted names."""
    if dataclasses.is_dataclass(fields) and not isinstance(fields, type):
        fields = dataclasses.asdict(fields)
    if not hasattr(fields, "keys"):
        return {prefix.removesuffix("."): fields}
    return {**flatten(value, f"{prefix}{name}.") for name, value in fields.items()}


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


def check_section(section: Any) -> None:
    """Refuses a `model` section that flags could not set, or config.json could not store."""
    own = vars(section) if isinstance(section, type) and issubclass(section, ModelConfig) else {}
    if "__dataclass_fields__" not in own:
        raise UserError(f"The section {section!r} must be a dataclass that extends ModelConfig.")
    hints = typing.get_type_hints(section)
    for field in dataclasses.fields(section):
        hint = hints[field.name]
        kinds = set(map(type, typing.get_args(hint))) if typing.get_origin(hint) is Literal else {}
        readable = hint in (str, *_READERS) or kinds == {str}
        if not readable or field.default is dataclasses.MISSING or field.name in ("kind", "train"):
            raise UserError(
                f"The field {field.name} of {section.__name__} must have a default, be an int, "
                "float, bool, str or a Literal of strings, and not be called kind or train."
            )


def _replaced(section: Any, fields: Mapping[str, Any], prefix: str) -> Any:
    types, changed = typing.get_type_hints(type(section), include_extras=True), {}
    for name in (field.name for field in dataclasses.fields(section)):
        if dataclasses.is_dataclass(value := getattr(section, name)):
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
        if isinstance(given, list | tuple | set):
            raise ValueError
        value = read("" if given is None else str(given))
    except KeyError, ValueError:
        raise UserError(f"{name} must be {wanted}, not {given!r}.") from None
    for allows, wording in ranges:
        if not (math.isfinite(value) and allows(value)):
            raise UserError(f"{name} must be {wording}, not {value}.")
    return value
