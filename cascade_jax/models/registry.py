"""The interface that every model meets, and the table of them."""

import pkgutil
from typing import TYPE_CHECKING, Any, Protocol, Self

from cascade_jax.errors import UserError

if TYPE_CHECKING:
    import numpy as np
    from ml_collections import ConfigDict

    from cascade_jax.data.dataset import Dataset
    from cascade_jax.data.events import Cascades
    from cascade_jax.training.history import History
    from cascade_jax.training.loop import Run

# Named, not imported, so that a command loads only the libraries that its model needs.
MODELS = {
    "sage_lstm": "paper:PaperModel",
    "vgraph": "paper:PaperModel",
    "vgraph_mean": "paper:PaperModel",
    "vtemporal": "paper:PaperModel",
    "constant": "constant:Constant",
}


class Model(Protocol):
    """A fitted model."""

    @classmethod
    def fit(cls, config: "ConfigDict", dataset: "Dataset", run: "Run") -> "tuple[Self, History]":
        """Learns from the training cascades, and chooses on the validation ones."""

    def predict(self, cascades: "Cascades") -> "np.ndarray":
        """[cascades] log2(growth + 1), never negative."""

    def to_tree(self) -> dict[str, Any]:
        """Everything to store: nested dicts of arrays, text columns and JSON values."""

    @classmethod
    def from_tree(cls, config: "ConfigDict", tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""


def model_class(name: str) -> type[Model]:
    """Finds the class for `config.model.name`."""
    if name not in MODELS:
        raise UserError(f"Unknown model.name {name!r}. Use one of {', '.join(MODELS)}.")
    return pkgutil.resolve_name(f"cascade_jax.models.{MODELS[name]}")
