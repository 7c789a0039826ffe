"""The folder of a run: what it holds, and which run it belongs to."""

import contextlib
import dataclasses
import json
import logging
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
from etils import epath

from cascade_jax import _files, defaults
from cascade_jax.config import Config, flatten, resolve
from cascade_jax.config.models import RnnMasConfig
from cascade_jax.errors import UserError, is_out_of_memory
from cascade_jax.models.registry import section_of
from cascade_jax.storage import migrations, places
from cascade_jax.storage.migrations import FORMAT_VERSION
lazy from cascade_jax.storage import archive

# Fields that may change when a run is resumed. Data is compared by content instead.
_FREE_FIELDS = ("train.max_epochs", "train.patience", "train.checkpoint_seconds", "train.refit")
_FINGERPRINT = "data_fingerprint"

logger = logging.getLogger("cascade_jax")


class Workdir:
    """Names the files of a run, in a local folder or a bucket."""

    def __init__(self, path: epath.PathLike) -> None:
        self.path = epath.Path(os.path.expanduser(path))
        self.config_file = self.path / "config.json"
        self.metrics_file = self.path / "metrics.json"
        self.model_file = self.path / "model.npz"
        self.report_file = self.path / "report.html"
        self.evaluation_file = self.path / "evaluation.json"
        self.backtest_file = self.path / "backtest.json"
        self.backtest_page = self.path / "backtest.html"
        # Orbax needs it absolute, and `resolve` would make a local folder of a bucket.
        absolute = self.path.resolve() if _files.is_local(self.path) else self.path
        self.checkpoints = absolute / "checkpoints"
        self.scalars = self.path / "tensorboard"

    def read_config(self) -> tuple[Config, str]:
        """The stored config, and the fingerprint of the data that it was trained on."""
        if not self.config_file.exists():
            if not self.path.exists():
                raise UserError(f"There is no workdir {self.path}. Check its name, or train first.")
            raise UserError(
                f"{self.path} is not a workdir: it has no config.json. Name the folder that train "
                "wrote, or for a sweep one of those inside it."
            )
        damaged = UserError(
            f"{self.config_file} is damaged, or not cascade_jax's. Restore it, or choose another "
            "--workdir."
        )
        fields = _read_object(self.config_file)
        if fields is None or not isinstance(version := fields.pop("format_version", None), int):
            raise damaged
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade cascade_jax."
            )
        if not isinstance(fingerprint := fields.pop(_FINGERPRINT, None), str):
            raise damaged
        fields = flatten(fields)
        if not isinstance(name := fields.get("model.name"), str):
            raise damaged
        usual = defaults.of_model(name)  # Fields added since it was stored keep their defaults.
        fields = migrations.config_fields(fields, version, usual)
        if unknown := sorted(fields.keys() - flatten(usual).keys()):
            raise UserError(
                f"{self.config_file} has the field {unknown[0]!r}, which this release does not "
                "know. If a newer one wrote it, upgrade cascade_jax or the model's own package."
            )
        try:
            return resolve(usual, fields), fingerprint
        except UserError as error:
            raise UserError(f"In {self.config_file}: {error}") from None

    def read_metrics(self) -> dict[str, Any]:
        """The contents of metrics.json; nothing if it is absent, since forecasts do not need it."""
        if not self.metrics_file.exists():
            return {}
        if (metrics := _read_object(self.metrics_file)) is None:
            raise UserError(f"{self.metrics_file} is damaged. Delete it, or train again.")
        return metrics

    def read_backtest(self) -> dict[str, Any]:
        """The contents of backtest.json; nothing if it is absent or damaged."""
        if not self.backtest_file.exists():
            return {}
        if (found := _read_object(self.backtest_file)) is None:
            logger.warning(f"Warning: {self.backtest_file} is damaged. Run backtest again.")
        return found or {}

    @contextlib.contextmanager
    def stored_model(self) -> Iterator[tuple[Config, str, dict[str, Any]]]:
        """Yields `read_config` and the tree in model.npz. A failure to use it counts as damage."""
        config, fingerprint = self.read_config()
        if not self.model_file.exists():
            raise UserError(
                f"{self.path} has no model yet. Wait for its training to end, or run train again "
                "to finish it."
            )
        try:
            tree = archive.read(self.model_file)
            now = _identity(config, fingerprint)
            then = now | tree.pop("run", {})  # The first release did not store it.
            if differences := _differences(_portable(then), now):
                raise self.mismatch(differences)
            yield config, fingerprint, migrations.model_tree(tree, config)
        except UserError, OSError, ImportError:
            raise
        except Exception as error:  # Every model and library fails in its own way.
            if is_out_of_memory(error):
                raise
            raise UserError(
                f"{self.model_file} is damaged. Run train again to write it anew."
            ) from error

    def mismatch(self, differences: str) -> UserError:
        """The error for a config.json that was edited, or is another run's."""
        return UserError(
            f"{self.model_file} was not trained with {self.config_file} ({differences}). "
            "Restore the two files of one run, or train in another --workdir."
        )

    def check_owner(self, config: Config, fingerprint: str | None = None) -> None:
        """Refuses a folder with results of another model or, given a fingerprint, of other data."""
        if _files.is_local(self.path) and os.path.isfile(self.path):
            raise UserError(f"{self.path} is a file, and a workdir is a folder. Name another.")
        has_results = self.model_file.exists() or self.metrics_file.exists()
        has_results |= self.checkpoints.is_dir() and any(self.checkpoints.iterdir())
        if not self.config_file.exists():
            if has_results:
                raise UserError(
                    f"{self.path} holds results but no config.json. Choose another --workdir."
                )
            return
        stored, stored_fingerprint = self.read_config()
        conflicts = _differences(_identity(stored, ""), _identity(config, ""))
        if has_results and (conflicts or fingerprint not in (None, stored_fingerprint)):
            then, now = (flatten(x.data, "data.") for x in (stored, config))
            details = conflicts or _differences(then, now) or "the cascades or series have changed"
            raise UserError(
                f"{self.path} belongs to {'another model' if conflicts else 'other data'} "
                f"({details}). Nothing was touched. Choose another --workdir, or delete this one."
            )

    @contextlib.contextmanager
    def claimed(self, config: Config, fingerprint: str) -> Iterator[None]:
        """Locks the folder and marks it as this run's. Another run's is refused untouched."""
        self.check_owner(config, fingerprint)
        with self.locked():
            self.check_owner(config, fingerprint)  # Another run may have ended in between.
            own = {"format_version": FORMAT_VERSION, _FINGERPRINT: fingerprint}
            fields = flatten(config)
            paths = {name: fields[name] for name in places.DATA_FIELDS if fields[name]}
            stored = resolve(
                config, _portable(fields) | places.portable(paths, self.path, fingerprint)
            )
            _files.write_json(self.config_file, own | dataclasses.asdict(stored))
            yield

    def write_results(self, tree: dict[str, Any], metrics: dict[str, Any]) -> None:
        """Writes model.npz and metrics.json in a claimed folder.

        Both are complete before either replaces an earlier one, and what described an earlier
        model goes first. So no failure leaves one model beside the scores of another.
        """
        scores = _files.as_json(metrics)
        with _files.writing(self.metrics_file) as new_metrics:
            new_metrics.write_bytes(scores)
            with _files.writing(self.model_file) as new_model:
                config, fingerprint = self.read_config()
                run = {"run": _identity(config, fingerprint)}
                archive.dump(new_model, tree | run, salt=fingerprint)
                same = self.metrics_file.exists() and self.metrics_file.read_bytes() == scores
                if self.model_file.exists() and not same:
                    self._forget_scores()

    def _forget_scores(self) -> None:
        by_command = {
            "evaluate": (self.report_file, self.evaluation_file),
            "backtest": (self.backtest_page, self.backtest_file),
        }
        for command, files in by_command.items():
            if stale := [x for x in files if x.exists()]:
                for path in stale:
                    path.unlink(missing_ok=True)
                names = " and ".join(path.name for path in stale)
                logger.info(f"Removed the earlier model's {names}. Run {command} again.")
        self.metrics_file.unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second run out of a local folder. The lock goes when its process does."""
        if not _files.is_local(self.path):
            yield
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(pathlib.Path(self.path) / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another run is using {self.path}. Wait for it, or choose another --workdir."
            ) from None
        except OSError as error:
            raise _files.cannot_write(self.path, error.strerror) from None
        with lock:
            _files.remove_leftovers(self.path)
            yield


def _read_object(path: epath.Path) -> dict[str, Any] | None:
    """None unless the file holds a JSON object."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _identity(config: Config, fingerprint: str) -> dict[str, Any]:
    """What must stay the same when a run is resumed."""
    fields = flatten(config)
    free = {*_FREE_FIELDS, *flatten(config.data, "data.")} - {"data.counting"}
    fixed = {name: x for name, x in fields.items() if name not in free}
    return _portable(fixed) | {_FINGERPRINT: fingerprint}


def _portable(fields: dict[str, Any]) -> dict[str, Any]:
    """The workdir that rnn_mas started from is known by its folder's name alone."""
    if not issubclass(section_of(fields["model.name"]), RnnMasConfig):
        return fields
    return fields | {"model.pretrained": pathlib.PurePath(fields["model.pretrained"]).name}


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    changed = (name for name in now if then.get(name) != now[name])
    return "; ".join(f"{name} was {then.get(name)!r}, now {now[name]!r}" for name in changed)
