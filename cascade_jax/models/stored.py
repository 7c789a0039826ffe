"""Turns a dataclass into the tree that a workdir stores, and back, guided by its type hints.

Each field is stored according to its type:

    own `to_tree` and `from_tree`    what those make of it
    dataclass or NamedTuple          a dict of its fields
    `lightgbm.Booster`               LightGBM's text format
    `dict[K, V]`                     a dict, or if K is a tuple, rows of `[*key, value]`
    `list[T]` or `tuple[T, ...]`     a list
    `Config`                         nothing, since loading fills in the run's
    all else                         as it is: arrays, JSON values and `names.Names`

Any of them may be optional. A field is stored under its own name, unless it is annotated with a
`Key`: so to rename a field, give it its former name as its key. Only the hints decide which classes
are built, never the tree.
"""

import annotationlib
import dataclasses
import typing
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from cascade_jax.config import Config


@dataclasses.dataclass(frozen=True)
class Key:
    """The name that a field is stored under, as in `weights: Annotated[np.ndarray, Key("w")]`."""

    name: str


INLINE = Key("")  # Stores the field's own fields among its owner's.


def to_tree(value: Any) -> dict[str, Any]:
    """The fields of a dataclass or NamedTuple, by their keys."""
    tree: dict[str, Any] = {}
    for name, key, hint in _fields(type(value)):
        if hint is not Config:
            stored = _write(hint, getattr(value, name))
            tree |= {key: stored} if key else stored
    return tree


def from_tree[T](cls: type[T], tree: dict[str, Any], config: Config) -> T:
    """Reverses `to_tree`."""
    fields = {
        name: config if hint is Config else _read(hint, tree[key] if key else tree, config)
        for name, key, hint in _fields(cls)
        if hint is Config or key in ("", *tree)  # One that was added since keeps its default.
    }
    return cls(**fields)


def _write(hint: Any, value: Any) -> Any:
    hint = _without_none(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if value is None:
        return None
    if hasattr(hint, "to_tree"):
        return value.to_tree()
    if hasattr(hint, "model_to_string"):  # Known by its method, so that LightGBM is not imported.
        return value.model_to_string()
    if _has_fields(hint):
        return to_tree(value)
    if origin is dict and _is_tuple(arguments[0]):
        return [[*key, _write(arguments[1], x)] for key, x in value.items()]
    if origin is dict:
        return {key: _write(arguments[1], x) for key, x in value.items()}
    if origin is list or arguments[1:] == (...,):
        return [_write(arguments[0], x) for x in value]
    return value.item() if isinstance(value, np.generic) else value


def _read(hint: Any, stored: Any, config: Config) -> Any:
    hint = _without_none(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if stored is None:
        return None
    if hasattr(hint, "from_tree"):
        is_model = hasattr(hint, "section")
        return hint.from_tree(config, stored) if is_model else hint.from_tree(stored)
    if hasattr(hint, "model_to_string"):
        return hint(model_str=stored)
    if _has_fields(hint):
        return from_tree(hint, stored, config)
    if origin is dict and _is_tuple(arguments[0]):
        as_key = getattr(arguments[0], "_make", tuple)
        return {as_key(key): _read(arguments[1], x, config) for *key, x in stored}
    if origin is dict:
        as_key = arguments[0] if arguments[0] in (int, float) else str  # JSON's keys are text.
        return {as_key(key): _read(arguments[1], x, config) for key, x in stored.items()}
    if origin is list or arguments[1:] == (...,):
        return origin(_read(arguments[0], x, config) for x in stored)
    return tuple(stored) if origin is tuple else stored


def _fields(cls: Any) -> list[tuple[str, str, Any]]:
    """Each field's name, key and type. One that the constructor does not take is left out."""
    if not _has_fields(cls):
        raise TypeError(f"Make {cls.__name__} a dataclass, or give it to_tree and from_tree.")
    hints = typing.get_type_hints(cls, include_extras=True, format=annotationlib.Format.FORWARDREF)
    names = cls._fields if _is_tuple(cls) else [x.name for x in dataclasses.fields(cls) if x.init]
    fields = []
    for name in names:
        hint = hints.get(name)
        hint, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
        fields.append((name, next((x.name for x in notes if isinstance(x, Key)), name), hint))
    return fields


def _without_none(hint: Any) -> Any:
    others = [x for x in get_args(hint) if x is not type(None)]
    return others[0] if get_origin(hint) is typing.Union and len(others) == 1 else hint


def _has_fields(hint: Any) -> bool:
    return dataclasses.is_dataclass(hint) or (_is_tuple(hint) and hasattr(hint, "_fields"))


def _is_tuple(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, tuple)
