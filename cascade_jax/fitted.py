"""What the Python interfaces to cascades and to daily series share."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from etils import epath

from cascade_jax import _files
from cascade_jax.config import Config
from cascade_jax.errors import UserError
from cascade_jax.storage.workdir import Workdir

logger = logging.getLogger("cascade_jax")


class Storable(Protocol):
    """A trained model of either kind."""

    @property
    def config(self) -> Config:
        """That of its run."""

    def to_tree(self) -> dict[str, Any]:
        """Everything to store in model.npz."""


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fitted[Kind: Storable]:
    """A trained model with its run's results.

    Attributes:
        metrics: The contents of metrics.json: scores on what fitting held out.
        fingerprint: Of the training data.
        workdir: Where it was loaded from, or None.
    """

    trained: Kind
    metrics: dict[str, Any]
    fingerprint: str
    workdir: Workdir | None = None

    def __repr__(self) -> str:
        config = self.trained.config
        span = f"window={config.data.window!r}, horizon={config.data.horizon!r}"
        return f"{type(self).__name__}({config.model.name!r}, {span})"

    def save(self, path: epath.PathLike) -> None:
        """Writes a workdir that `load` and the commands open. Another run's is refused."""
        workdir = Workdir(path)
        with workdir.claimed(self.trained.config, self.fingerprint):
            workdir.write_results(self.trained.to_tree(), self.metrics)


def fairly_scored(
    trained: Any, has_seen: Callable[[Any], np.ndarray], noun: str
) -> tuple[Any, np.ndarray]:
    """The model to score on some data, and which of the data [rows] it must not be scored on.

    If the final model has learnt from all of it, the one from before the refit stands in.
    """
    for model in filter(None, [trained, trained.scored]):
        if not (seen := has_seen(model)).all():
            if seen.any():
                logger.warning(
                    f"Left out, since the model learnt from them: {seen.sum():,} of the "
                    f"{len(seen):,} {noun}."
                )
            if model is not trained:
                logger.warning("The rest are its test set, so it is scored as before it saw them.")
            return model, seen
    raise UserError(
        f"The model learnt from all of these {len(seen):,} {noun}, so they cannot score it. Bring "
        "later ones, or leave out --input for the run's own test set."
    )


def check_report(path: epath.PathLike | None) -> None:
    """Refuses a name that is not a page's, or that cannot be written. Call it before the work."""
    if path is None:
        return
    if epath.Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report's name, {path}, must end in .html.")
    _files.check_writable(epath.Path(path).expanduser())


def write_report(path: epath.PathLike, page: str) -> None:
    """Writes the page whole or not at all."""
    _files.write_bytes(epath.Path(path).expanduser(), page.encode())


def name_of(source: Any, absent: str) -> str:
    """What to call a path or a DataFrame in a title."""
    if source is None:
        return absent
    return epath.Path(source).name if isinstance(source, str | os.PathLike) else "a table"


def as_text(value: Any) -> str:
    """A setting as a flag would give it. None is empty, and a timedelta is in seconds."""
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
    return "" if value is None else str(value)


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that are not None, with `end` as text."""
    return {name: as_text(x) if name == "end" else x for name, x in fields.items() if x is not None}
