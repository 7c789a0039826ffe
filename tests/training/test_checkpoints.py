"""A checkpoint is removed if it is damaged, and never for a mere failure to read it."""

import errno
import os
import pwd
import shutil
from unittest import mock

import numpy as np
import pytest
from etils import epath
from orbax.checkpoint import v1 as ocp

from cascade_jax import UserError
from cascade_jax.pipeline import sweep
from cascade_jax.training import checkpoints
from cascade_jax.training.history import History


def arrays(step):
    return {str(name): np.full((40, 40), step, np.float32) for name in range(8)}


def save(folder, *steps):
    for step in steps:
        checkpoints.save(epath.Path(folder), arrays(step), History(step=step))


def restored_step(folder):
    found, history = checkpoints.restore(epath.Path(folder), arrays(0))
    np.testing.assert_equal(found, arrays(history.step))
    return history.step


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 20), os.remove, flip_a_bit])
def test_whichever_file_is_damaged_the_checkpoint_before_is_restored(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # As in a container.
    save(tmp_path / "whole", 1, 2)
    files = [x for x in tmp_path.glob("whole/2/**") if x.is_file()]
    assert len(files) > 5
    for number, file in enumerate(files):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        damage(copy / file.relative_to(tmp_path / "whole"))
        whole = file.name == "checksums.json" and damage is os.remove
        assert restored_step(copy) == (2 if whole else 1), file


def test_a_save_before_a_damaged_checkpoint_is_kept(tmp_path):
    save(tmp_path, 10, 20)
    os.truncate(tmp_path / "20/state/manifest.ocdbt", 10)
    assert restored_step(tmp_path) == 10
    save(tmp_path, 12)
    assert restored_step(tmp_path) == 12


def test_the_only_checkpoint_is_kept_even_if_damaged(tmp_path):
    save(tmp_path, 1)
    flip_a_bit(tmp_path / "1/state/_METADATA")
    with pytest.raises(UserError, match=r"Every checkpoint .* is damaged"):
        restored_step(tmp_path)
    assert (tmp_path / "1").exists()


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [
        (type(epath.Path()), "open", TimeoutError()),
        (type(epath.Path()), "open", OSError(errno.ESTALE, "Stale file handle")),
        (type(epath.Path()), "read_text", TimeoutError()),  # Orbax hides this one.
        (ocp.training.Checkpointer, "load", ValueError("DEADLINE_EXCEEDED: no answer")),
    ],
)
def test_a_failure_to_read_deletes_nothing(tmp_path, owner, method, error):
    save(tmp_path, 1, 2)
    before = sorted(tmp_path.glob("**"))
    with (
        mock.patch.object(owner, method, side_effect=error),
        pytest.raises(UserError, match="It was left as it is"),
    ):
        restored_step(tmp_path)
    assert sorted(tmp_path.glob("**")) == before
    assert restored_step(tmp_path) == 2


def test_without_checksums_nothing_counts_as_damaged(tmp_path):
    save(tmp_path, 1, 2)
    (tmp_path / "2/checksums.json").unlink()
    os.truncate(tmp_path / "2/_CHECKPOINT_METADATA", 40)
    with pytest.raises(UserError, match=f"Cannot read {tmp_path}/2 .* delete it to resume"):
        restored_step(tmp_path)
    shutil.rmtree(tmp_path / "2")
    assert restored_step(tmp_path) == 1


def test_a_sweeps_percent_signs_are_part_of_the_name(tmp_path):
    folder = tmp_path / sweep.folder_name("data.hours=08:00-24:00")
    assert "%3A" in folder.name
    save(folder, 1)
    assert restored_step(folder) == 1
