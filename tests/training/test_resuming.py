"""Real processes: signals, several devices, and several hosts on loopback."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from compression import zstd

import jax
import numpy as np
import pytest
from builders import finish, run, start, tiny_flags

from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir

# A checkpoint after every dispatch, and enough of them to interrupt.
LONG = {"train__max_epochs": 5, "train__patience": 5, "train__checkpoint_seconds": 1e-9}
# A batch of 15 fills neither two nor four devices, and the last batch is shorter still.
SHORT = {"train__batch_size": 15, "train__max_epochs": 2}


def result(workdir):
    tree = archive.read(workdir / "model.npz")["model"]
    curve = json.loads((workdir / "metrics.json").read_text())["curve"]
    return jax.tree.leaves([tree["params"], tree["embedding"], curve])


def assert_same(workdir, expected, tolerance=0.0):
    for found, wanted in zip(result(workdir), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


def assert_same_up_to_rounding(workdir, expected):
    # Adam scales even a rounding error in a tiny gradient up; a wrong step would be 5e-3.
    assert_same(workdir, expected, 3e-4)


def wait_for(workdir, pattern, process):
    deadline = time.monotonic() + 200
    while not any((workdir / "checkpoints").glob(pattern)):
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def cluster_flags(num_processes):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return [f"--coordinator=127.0.0.1:{port}", f"--num_processes={num_processes}"]


def start_hosts(workdir, last_flags=(), env=frozendict(), **fields):
    flags = [*tiny_flags(workdir, **fields), *cluster_flags(2)]
    return [
        start("train", *flags, f"--process_id={rank}", *own, env=dict(env))
        for rank, own in enumerate([(), last_flags])
    ]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("undisturbed")
    run("train", *tiny_flags(workdir, **LONG))
    return result(workdir)


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("one_device")
    run("train", *tiny_flags(workdir, **SHORT))
    return result(workdir)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])  # The hosts below get SIGTERM.
def test_a_run_stopped_during_a_save_resumes_to_the_same_weights(tmp_path, undisturbed, number):
    process = start("train", *tiny_flags(tmp_path, **LONG))
    wait_for(tmp_path, "*[0-9]", process)
    wait_for(tmp_path, "*tmp*", process)  # The next save is under way.
    process.send_signal(number)
    assert "leaked" not in finish(process, -number if number == signal.SIGKILL else 128 + number)
    assert not (tmp_path / "metrics.json").exists()
    assert "Resuming" in run("train", *tiny_flags(tmp_path, **LONG))
    assert_same(tmp_path, undisturbed)


def test_a_moved_run_survives_a_full_disk_and_a_damaged_checkpoint(tmp_path, undisturbed):
    run("train", *tiny_flags(tmp_path / "old", **LONG | {"train__max_epochs": 2}))
    workdir = shutil.move(tmp_path / "old", tmp_path / "new [1]")  # A name, not a pattern.

    def results():
        found = (
            x for x in workdir.rglob("*") if x.name != "config.json" and "tfevents" not in x.name
        )
        return {x: x.is_file() and x.read_bytes() for x in found}

    if hasattr(resource, "prlimit"):  # Linux.
        before, process = results(), start("train", *tiny_flags(workdir, **LONG))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        assert f"Cannot write {workdir}/checkpoints/" in finish(process, 1).splitlines()[-1]
        assert results() == before

    latest = max((workdir / "checkpoints").iterdir(), key=lambda path: int(path.name))
    largest = max((p for p in latest.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    output = run("train", *tiny_flags(workdir, **LONG))
    assert f"Checkpoint {latest.name} is damaged" in output
    assert "Resuming at epoch 1." in output
    assert_same(workdir, undisturbed)


def in_a_command(body, **options):
    """Runs some lines as the main function of a command."""
    lines = "".join(f"    {line}\n" for line in body)
    script = f"from cascade_jax import _cli\ndef main(_):\n{lines}_cli.Command('').run(main)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_write_leaves_the_earlier_file_and_waits_for_no_thread(tmp_path, number):
    (tmp_path / "out").write_text("old")
    body = [
        "import signal, threading; from cascade_jax import _files",
        "threading.Thread(target=threading.Event().wait).start()",
        "with _files.writing('out') as new:",
        f"    new.write_text('half'); signal.raise_signal({number:d})",
    ]
    ended = in_a_command(body, cwd=tmp_path, timeout=300)
    assert (ended.returncode, ended.stderr) == (128 + number, "Stopped.\n")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_a_closed_pipe_is_no_failure_and_a_full_disk_is(tmp_path):
    say = "import logging; logging.getLogger('cascade_jax').info('result')"
    piped = ["import os", "read, write = os.pipe()", "os.close(read); os.dup2(write, 1)", say]
    full = [
        "import os, resource; os.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 1)",
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); {say}",
    ]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    quiet, failed = (in_a_command(x, cwd=tmp_path, env=buffered) for x in (piped, full))
    assert (quiet.returncode, quiet.stderr) == (0, "")
    assert failed.returncode == 1 and "Cannot write to standard output" in failed.stderr


def test_a_compiled_program_with_a_flipped_bit_is_never_run(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": ".", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    body = ["import jax", "from cascade_jax import runtime", "runtime.configure()"]
    body += ["assert jax.jit(lambda x: x + 1)(1.0) == 2"]
    assert in_a_command(body, cwd=tmp_path, env=os.environ | cache).returncode == 0
    (entry,) = tmp_path.glob("*lambda*-cache")
    whole = entry.read_bytes()
    program = zstd.decompress(whole)
    for place in range(8, len(whole), 7):
        damaged = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        with contextlib.suppress(zstd.ZstdError):
            assert zstd.decompress(damaged) == program
    entry.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    ended = in_a_command(body, cwd=tmp_path, env=os.environ | cache)
    assert ended.returncode == 0 and "only costs time" in ended.stdout, ended.stderr
    assert zstd.decompress(entry.read_bytes())


def test_a_truncated_compiled_program_is_replaced(tmp_path):
    body = [
        "import jax, os, pathlib",
        "def compile(): jax.clear_caches(); jax.jit(lambda x: x + 1)(1.0)",
        "compile()",
        "(entry,) = pathlib.Path().glob('*lambda*-cache')",
        "os.truncate(entry, 50)",
        "compile()",
        "assert entry.stat().st_size > 50",
    ]
    cache = {"JAX_COMPILATION_CACHE_DIR": ".", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    ended = in_a_command(body, cwd=tmp_path, env=os.environ | cache)
    assert ended.returncode == 0 and "only costs time" in ended.stdout, ended.stderr


def test_more_devices_give_the_same_training(tmp_path, one_device):
    run("train", *tiny_flags(tmp_path, **SHORT), devices=4)
    assert_same_up_to_rounding(tmp_path, one_device)


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    """A folder with their `run` and their cache, and what each printed."""
    folder = tmp_path_factory.mktemp("two_hosts")
    cache = {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    return folder, *map(finish, start_hosts(folder / "run", env=cache, **SHORT))


def test_two_hosts_give_the_same_training_and_one_speaks(two_hosts, one_device):
    folder, first, second = two_hosts
    assert "Test MSLE" in first
    assert "MSLE" not in second
    assert_same_up_to_rounding(folder / "run", one_device)


def test_several_hosts_use_no_compilation_cache_since_only_one_could_write_it(two_hosts):
    assert not list(two_hosts[0].glob("compiled/*"))


def test_sigterm_just_after_joining_is_not_lost(tmp_path):
    program = """
import jax, runpy, signal
def initialize(*arguments, usual=jax.distributed.initialize, **named):
    usual(*arguments, **named)
    signal.raise_signal(signal.SIGTERM)
jax.distributed.initialize = initialize
runpy.run_module("cascade_jax.train", run_name="__main__")
"""
    flags = [*tiny_flags(tmp_path), *cluster_flags(1), "--process_id=0"]
    ended = subprocess.run([sys.executable, "-c", program, *flags], capture_output=True, text=True)
    assert ended.returncode == 143 and "Stopped and saved" in ended.stderr


def test_a_host_that_cannot_see_the_checkpoint_ends_both(tmp_path, two_hosts):
    workdir = shutil.copytree(two_hosts[0] / "run", tmp_path / "run")
    before = sorted(workdir.glob("checkpoints/**"))
    hosts = start_hosts(workdir, [f"--workdir={tmp_path}/unshared"], **SHORT)
    first, second = (finish(host, 1) for host in hosts)
    assert "Process 1 cannot go on" in first and "every host can reach it" in second
    assert sorted(workdir.glob("checkpoints/**")) == before


def test_what_one_host_refuses_ends_both(tmp_path):
    hosts = start_hosts(tmp_path / "new", ["--config.data.simulation.seed=1"])
    assert all("have read different data" in finish(host, 1) for host in hosts)
    assert not (tmp_path / "new").exists()
    with Workdir(tmp_path).locked():
        first, second = (finish(host, 1) for host in start_hosts(tmp_path))
    assert "Another run is using" in first and "Process 0 cannot go on" in second


def test_hosts_that_are_preempted_and_then_killed_lose_nothing(tmp_path, undisturbed):
    hosts = start_hosts(tmp_path, **LONG)
    wait_for(tmp_path, "*[0-9]", hosts[0])
    hosts[1].terminate()
    assert all("Stopped and saved" in finish(host, 143) for host in hosts)

    hosts = start_hosts(tmp_path, **LONG)
    wait_for(tmp_path, "[2-9][0-9]", hosts[0])
    for host in hosts[::-1]:  # A scheduler ends the survivor, which would wait for a time-out.
        host.kill()
        printed = host.communicate()[0]
        time.sleep(0.5)
    assert "Resuming" in printed
    assert "Resuming" in run("train", *tiny_flags(tmp_path, **LONG), devices=4)
    assert_same_up_to_rounding(tmp_path, undisturbed)
