"""The folder of a run: what it holds, and which run it belongs to."""

import contextlib
import json
import os
import pathlib
import zipfile
from collections.abc import Iterator
from typing import Any

import filelock
from etils import epath
from ml_collections import ConfigDict

from cascade_jax import archive, settings
from cascade_jax.errors import UserError
from cascade_jax.files import write_json

FORMAT_VERSION = 1
# Fields that may change between the sittings of one run. Data is compared by content instead.
_FREE_FIELDS = ("data.", "train.max_epochs", "train.patience", "train.checkpoint_seconds")


class Workdir:
    """Names the files of a run, in a local folder or a bucket."""

    def __init__(self, path: epath.PathLike) -> None:
        self.path = epath.Path(os.path.expanduser(path))
        self.is_local = "://" not in str(path)
        self.config_file = self.path / "config.json"
        self.metrics_file = self.path / "metrics.json"
        self.model_file = self.path / "model.npz"
        self.checkpoints = self.path.resolve() / "checkpoints"  # Orbax needs it absolute.

    def read_config(self) -> tuple[ConfigDict, str]:
        """The stored config, and the fingerprint of the data that it was trained on."""
        if not self.config_file.exists():
            raise UserError(f"{self.path} is not a workdir: it has no config.json. Train first.")
        try:
            fields = json.loads(self.config_file.read_text())
            version, fingerprint = int(fields.pop("format_version")), fields.pop("data_fingerprint")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{self.config_file} is damaged, or not cascade_jax's. Choose another --workdir."
            ) from None
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade cascade_jax."
            )
        return settings.from_stored(fields), fingerprint

    @contextlib.contextmanager
    def stored_model(self) -> Iterator[dict[str, Any]]:
        """Yields the tree in model.npz. What fails in rebuilding it is reported as damage."""
        if not self.model_file.exists():
            raise UserError(f"{self.path} has no model yet. Run train again to finish it.")
        try:
            yield archive.read(self.model_file)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
            raise UserError(
                f"{self.model_file} is damaged. Run train again to write it anew."
            ) from None

    def check_owner(self, config: ConfigDict, fingerprint: str) -> None:
        """Refuses a folder that holds the results of another model, or of other data."""
        results = [self.model_file, self.metrics_file, *self.checkpoints.glob("*")]
        has_results = any(path.exists() for path in results)
        if not self.config_file.exists():
            if has_results:
                raise UserError(
                    f"{self.path} holds results but no config.json. Choose another --workdir."
                )
            return
        stored, stored_fingerprint = self.read_config()
        then, now = settings.flatten(stored), settings.flatten(config)
        changed = [name for name in now if then.get(name) != now[name]]
        conflicts = [name for name in changed if not name.startswith(_FREE_FIELDS)]
        if has_results and (conflicts or fingerprint != stored_fingerprint):
            named = conflicts or [name for name in changed if name.startswith("data.")]
            details = "; ".join(f"{n} was {then.get(n)!r}, now {now[n]!r}" for n in named)
            raise UserError(
                f"{self.path} belongs to {'another model' if conflicts else 'other data'} "
                f"({details or 'the cascades or series have changed'}). Nothing was touched. "
                "Choose another --workdir, or delete this one."
            )

    def write_config(self, config: ConfigDict, fingerprint: str) -> None:
        """Marks the folder as this run's."""
        own: dict[str, Any] = {"format_version": FORMAT_VERSION, "data_fingerprint": fingerprint}
        write_json(self.config_file, own | config.to_dict())

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second run out of a local folder. The lock goes when its process does."""
        if not self.is_local:
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(pathlib.Path(self.path) / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another run is using {self.path}. Wait for it, or choose another --workdir."
            ) from None
        with lock:
            yield
