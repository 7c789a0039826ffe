"""A run's learning curves as TensorBoard scalars."""

import contextlib
import io
import time

from etils import epath
lazy from tensorboard.compat.proto.event_pb2 import Event
lazy from tensorboard.summary.writer.record_writer import RecordWriter

from cascade_jax import _files
from cascade_jax.errors import UserError
from cascade_jax.training.history import History

# TensorBoard's own writer would put the host's name here, and start a file at each resumption.
_FILE = "events.out.tfevents.cascade_jax"


def write(folder: epath.Path, history: History, *, latest_only: bool) -> None:
    """Writes the whole curve, or adds its last point. Checkpoints will report a full disk.

    A resumed run writes it whole, which drops the points after its checkpoint.
    """
    append, data = latest_only and _files.is_local(folder), io.BytesIO()
    records = RecordWriter(data)
    if not append:
        records.write(Event(file_version="brain.Event:2").SerializeToString())
    for point in history.curve[-1:] if append else history.curve:
        event = Event(step=point["step"], wall_time=time.time())
        scalars = {
            "epoch": point["epoch"],
            "train/loss": point["train_loss"],
            f"validation/{point.get('score_name', 'MSLE')}": point["validation_msle"],
        }
        for tag, value in scalars.items():
            if value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
        records.write(event.SerializeToString())
    with contextlib.suppress(OSError, UserError):
        if append:
            with (folder / _FILE).open("ab") as file:
                file.write(data.getvalue())
        else:
            _files.write_bytes(folder / _FILE, data.getvalue())
