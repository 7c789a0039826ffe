"""A real Dask cluster on loopback, and what may go wrong with it or with the scratch folder."""

import os
import resource
import signal
import threading
import time

import distributed
import numpy as np
import pandas as pd
import pytest
from builders import finish, start
from forecast_builders import fitted, today
from scale_builders import lake, partitions

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.scale import engine


@pytest.fixture
def cluster():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(
        host="127.0.0.1", n_workers=2, threads_per_worker=1, **quiet
    ) as own:
        yield own


def with_giant():
    """One cascade has nearly all the rows."""
    own, count = today(), 100_000
    user = np.arange(count)
    giant = pd.DataFrame(
        {"cascade": "giant", "user": user.astype(str), "parent": (user // 3).astype(str)}
    )
    giant = giant.assign(
        time=own.time.max() - pd.to_timedelta(count - user, "ms") * 100, followers=1
    )
    return pd.concat([own, giant.assign(parent=giant.parent.where(user > 0))])


def test_a_cluster_that_loses_a_worker_gives_the_same_forecasts(cluster, tmp_path):
    folder, scratch = lake(with_giant(), tmp_path / "lake", files=6), tmp_path / "scratch"
    expected = fitted("trees").predict(folder, threshold=50)
    with distributed.Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

    def kill_amid_the_work():
        while not any(scratch.glob("*/*/*/*.arrow")):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)

    (killer := threading.Thread(target=kill_amid_the_work, daemon=True)).start()
    where = {"scheduler": cluster.scheduler_address, "scratch": scratch}
    with partitions(4):
        found = fitted("trees").predict(folder, threshold=50, **where)
    assert not killer.is_alive()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=2e-4)
    assert found.observed.max() == 100_000
    assert list(scratch.iterdir()) == []

    (folder / "0.csv").write_text("cascade,user,parent,time\nc,u,,2024-01-01\nc,v,u,soon\n")
    with pytest.raises(UserError, match=r"0\.csv, line 3: the time 'soon'"):
        cascade_jax.describe_events(folder, "1h", **where)


def test_a_wrong_address_is_said_plainly():
    with pytest.raises(UserError, match="Cannot use the Dask scheduler"):
        cascade_jax.forecast(today(), "24h", scheduler="nowhere://127.0.0.1:1")


def test_a_full_scratch_disk_leaves_the_earlier_output_and_nothing_else(tmp_path):
    """The system refuses large files, as a full disk or a quota does."""
    count = 3_100_000
    pd.DataFrame({"cascade": np.arange(count) // 9, "time": np.arange(count)}).to_parquet(
        tmp_path / "a.parquet"
    )
    (output := tmp_path / "out.csv").write_text("Earlier.")
    flags = f"--input={tmp_path}/a.parquet", f"--output={output}", f"--scratch={tmp_path}/scratch"

    process = start("describe", "--window=5", *flags)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert "is full" in finish(process, status=1)
    assert output.read_text() == "Earlier."
    assert list((tmp_path / "scratch").iterdir()) == []


def test_what_a_killed_process_left_is_removed_by_the_next(tmp_path):
    running = engine.Engine(scratch=tmp_path)
    os.mkdir(left := running.folder.replace(".scratch", "x.scratch"))
    for folder in (running.folder, left):
        os.utime(folder, (0, 0))
    assert (later := engine.Engine(scratch=tmp_path)).folder
    assert set(map(str, tmp_path.iterdir())) == {running.folder, later.folder}
