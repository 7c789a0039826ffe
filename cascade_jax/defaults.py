"""What a config file starts from. The fields and their defaults are in `cascade_jax.config`."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from cascade_jax.config import Config, flatten
from cascade_jax.errors import UserError
from cascade_jax.models.registry import section_of

_SECTIONS = ("data", "data.videos", "data.simulation", "model", "train")


class _Stated(ConfigDict):
    """Holds the fields that were set. Any other reads as the default of the model that is named.

    Keeping the two apart is what lets a flag name another model, and get that model's defaults.
    """

    def __init__(self, root: _Stated | None = None, prefix: str = "") -> None:
        super().__init__(type_safe=False, allow_dotted_keys=True)
        self.__dict__.update(_root=self if root is None else root, _prefix=prefix)

    def __getitem__(self, key: str) -> Any:
        if key in self or key.startswith("_"):
            return super().__getitem__(key)
        usual, name = flatten(of_model(self._root.model.name)), self._prefix + key
        if name not in usual:
            raise KeyError(f"There is no field {name}")
        return usual[name]

    def get_ref(self, key: str) -> Any:
        if key not in self:
            self[key] = self[key]
        return super().get_ref(key)

    def lock(self) -> _Stated:
        """Any field may still be stated. A misspelt one is refused when the config is resolved."""
        return self

    def __deepcopy__(self, _memo: object = None) -> Any:
        whole = get_config(flatten(self._root))
        return whole[self._prefix.removesuffix(".")] if self._prefix else whole

    copy_and_resolve_references = __deepcopy__


def get_config(fields: Mapping[str, Any] | None = None) -> ConfigDict:
    """A config that states nothing yet but its model, `sage_lstm`, and any dotted `fields`."""
    config = _Stated()
    sections = {"": config}
    for path in _SECTIONS:
        parent, _, name = path.rpartition(".")
        sections[parent][name] = sections[path] = _Stated(config, f"{path}.")
    config.model.name = "sage_lstm"
    for name, value in (fields or {}).items():
        section, _, key = name.rpartition(".")
        if name in sections:
            raise UserError(f"Unknown config field {name!r}. Give one within it, as in model.name.")
        if section in sections:
            sections[section][key] = value
        else:  # A slip is kept whole, for `settings.resolved` to refuse.
            config[name] = value
    return config


def of_model(name: str) -> Config:
    """Every field of a model, at its default."""
    section = section_of(name)
    return Config(model=section(name=name), train=section.train)
