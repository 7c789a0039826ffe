"""Nothing is lost when a disk fills or a workdir is wrong, and users' text stays text."""

import contextlib
import csv
import errno
import json
import os
import pathlib
import pwd
import resource
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from builders import run, tiny_config
from openpyxl.utils.escape import unescape

import cascade_jax
from cascade_jax import UserError
from cascade_jax.__main__ import COMMANDS
from cascade_jax.pipeline import experiment, sweep
from cascade_jax.reporting import outputs
from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir

STORED = pathlib.Path(__file__).parents[1] / "format_1"
IDS = [
    "<script>alert(1)</script>",
    "=1+1",
    "@x",
    "$x^$",
    "007",
    "1e5",
    "NA",
    "https://a.example/?b",
]
IDS += [
    "\x1b[2Jgone",
    "two\nlines",
    'a,"b"\tc',
    "<r>x</r>",
    "_x0041_",
    "\u5fae\u535a",
    "long" * 500,
]


def contents(folder):
    return {str(x): x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.name != ".lock"}


def stored(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / "run")


@contextlib.contextmanager
def files_up_to(size):
    """Writes fail past this size, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", outputs.SUFFIXES)
def test_a_full_disk_leaves_the_earlier_output(tmp_path, suffix):
    (path := tmp_path / f"out{suffix}").write_text("old")
    table = pd.DataFrame({"cascade": np.arange(500).astype(str)})
    with pytest.raises(UserError, match=f"Cannot write {path}: .*large"), files_up_to(100):
        outputs.write_table(table, path)
    assert contents(tmp_path) == {str(path): b"old"}


def test_an_output_keeps_its_link_and_its_permissions(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / f"{'n' * 250}.csv").symlink_to(real)
    outputs.write_table(pd.DataFrame({"a": [1]}), link)
    assert link.is_symlink() and real.read_text() == "a\n1\n"
    assert real.stat().st_mode & 0o777 == 0o600
    with pytest.raises(UserError, match="is a file, not a folder"):
        outputs.check_output(real / "out.csv")


def test_an_output_never_replaces_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    (link := tmp_path / "link.csv").symlink_to(pipe)
    for path in (pipe, link):
        with pytest.raises(UserError, match="a pipe or a device"):
            outputs.write_table(pd.DataFrame({"a": [1]}), path)
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    "live", ['=HYPERLINK("a","b")', "+1+1", "-2+A1", "@SUM(A1)", " =1", "\t=1"]
)
def test_a_formula_is_written_inert_and_ordinary_ids_as_they_are(tmp_path, caplog, live):
    ids = [live, "-zY8x", "@ann", "@ann's", "-5", "+44", "a=b"]
    outputs.write_table(pd.DataFrame({"cascade": ids}), tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", dtype=str).cascade.tolist()
    assert found == [f"'{live}", *ids[1:]] and "after an apostrophe: 1." in caplog.text


def test_simulate_replaces_no_file_unasked(command, tmp_path):
    (own := tmp_path / "events.csv").write_text("my own")
    small = "simulate --cascades=5 --users=50 --output=events.csv"
    assert "--overwrite" in command(small, 1)
    assert "--overwrite" in command("simulate --videos=2 --output=new.csv --tweets=events.csv", 1)
    assert contents(tmp_path) == {str(own): b"my own"}
    command(f"{small} --overwrite")
    command(small)  # The same again loses nothing.
    assert own.read_text().startswith("cascade,")


def test_stale_partial_files_are_cleared_but_not_those_being_written(tmp_path):
    stale, fresh = (tmp_path / f".{x * 8}.partial.out.csv" for x in "ab")
    for path in (stale, fresh):
        path.touch()
    os.utime(stale, (0, 0))
    outputs.write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.csv")
    assert fresh.exists() and not stale.exists()


@pytest.mark.parametrize("name", ["trees", "hip", "last_week", "hip_cold"])
@pytest.mark.parametrize("field", ["window", "horizon"])
@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_an_edited_span_is_refused(tmp_path, folder, name, field):
    file = shutil.copytree(STORED.with_name(folder) / name, tmp_path / "run") / "config.json"
    config = json.loads(file.read_text())
    config["data"][field] = {"window": "3", "horizon": "30d"}[field]
    file.write_text(json.dumps(config))
    with pytest.raises(UserError, match="was not trained with"):
        cascade_jax.load(file.parent)


def test_a_buckets_checkpoints_are_in_the_bucket():
    assert str(Workdir("gs://fake-bucket/run").checkpoints) == "gs://fake-bucket/run/checkpoints"
    assert str(Workdir("run").checkpoints) == os.path.abspath("run/checkpoints")


def test_a_stopped_sweep_that_could_not_save_says_so():
    def fail(stop, **_):
        stop.signal_number = 15
        raise UserError("No space left")

    with pytest.raises(UserError, match="In the run first: No space left"):
        sweep.run_all({"first": fail, "second": lambda stop, **_: stop.check()})


def test_a_link_in_a_workdir_is_not_written_through(tmp_path):
    workdir = stored("constant", tmp_path)
    (own := tmp_path / "own.txt").write_text("{}")
    (workdir / "metrics.json").symlink_to(own)
    cascade_jax.load(workdir).save(workdir)
    assert own.read_text() == "{}" and not (workdir / "metrics.json").is_symlink()


def test_a_model_never_stands_beside_the_scores_of_another(tmp_path, monkeypatch):
    config, workdir = tiny_config(model__name="constant"), Workdir(tmp_path)
    scores = experiment.train(config, tmp_path)
    fingerprint, tree = workdir.read_config()[1], archive.read(workdir.model_file)
    for path in (workdir.report_file, workdir.evaluation_file):
        path.write_text("of this model")
    before = contents(tmp_path)
    (tmp_path / ".0123abcd.partial.model.npz").write_text("left by a killed run")
    experiment.train(config, tmp_path)
    assert contents(tmp_path) == before

    better = scores | {"test_msle": 0.0}
    with workdir.claimed(config, fingerprint):
        with pytest.raises(UserError, match=r"Cannot write .*model\.npz"), files_up_to(4000):
            workdir.write_results(tree, better)
        assert contents(tmp_path) == before

        def replace(old, new, usual=os.replace):
            if new.endswith("metrics.json"):
                raise OSError(errno.EIO, "Power cut")
            usual(old, new)

        monkeypatch.setattr(os, "replace", replace)
        with pytest.raises(UserError, match="Power cut"):
            workdir.write_results(tree, better)
    assert sorted(map(os.path.basename, contents(tmp_path))) == ["config.json", "model.npz"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99, "data_fingerprint": None}, "has format 99"),
        ({"train": {"warmup": 3}}, "config.json has the field 'train.warmup'"),
        ({"seed": "one"}, "config.json: seed must be a whole number"),
        ({"format_version": None}, "config.json is damaged"),
    ],
)
def test_every_command_leaves_an_unknown_workdir_alone(command, tmp_path, change, message):
    file = stored("hip", tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    before = contents(tmp_path)
    for line in [
        "train --config=demo",
        "predict --input=run",
        "evaluate",
        "whatif --measure=unseen",
    ]:
        assert message in command(f"{line} --workdir=run", 1)
    with pytest.raises(UserError, match=message):
        cascade_jax.load(STORED / "constant").save(file.parent)
    assert contents(tmp_path) == before and not (file.parent / ".lock").exists()


@pytest.mark.parametrize("name", ["config.json", "metrics.json", "model.npz"])
def test_a_truncated_file_is_named(tmp_path, name):
    os.truncate(stored("sage_lstm", tmp_path) / name, 300)
    with pytest.raises(UserError, match=f"{name} is damaged"):
        cascade_jax.load(tmp_path / "run")


def test_a_model_under_another_runs_config_is_refused(tmp_path):
    cascade_jax.load(STORED / "vgraph").save(tmp_path)
    shutil.copy(STORED / "vgraph_mean/config.json", tmp_path)
    with pytest.raises(UserError, match=r"model\.name was 'vgraph', now 'vgraph_mean'"):
        cascade_jax.load(tmp_path)


def test_a_workdir_in_use_can_be_read_but_not_written(command, tmp_path):
    workdir = stored("constant", tmp_path)
    shutil.copy(STORED / "today.csv", tmp_path)
    with Workdir(workdir).locked():
        assert "Cascades: 18" in command("predict --workdir=run --input=today.csv")
        assert "Another run" in command("evaluate --workdir=run --input=today.csv", 1)
        with pytest.raises(UserError, match="Another run"):
            cascade_jax.load(workdir).save(workdir)


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: Out of memory")]
)
def test_running_out_of_memory_is_not_taken_for_damage(command, tmp_path, monkeypatch, error):
    def fail(path):
        raise error

    stored("constant", tmp_path)
    monkeypatch.setattr(archive, "read", fail)
    assert "not enough memory" in command("predict --workdir=run --input=run", 1)


def test_files_may_belong_to_an_owner_without_a_name(command, tmp_path, monkeypatch):
    stored("constant", tmp_path)
    shutil.copy(STORED / "today.csv", tmp_path)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # As in a container, or on NFS.
    assert "Cascades: 18" in command("predict --workdir=run --input=today.csv --output=out.csv")


def test_a_missing_openmp_library_is_named(tmp_path):
    stored("trees", tmp_path)
    shutil.copy(STORED / "today.csv", tmp_path)
    (tmp_path / "lightgbm.py").write_text("raise OSError('cannot open shared object file')")
    arguments = ["--workdir=run", "--input=today.csv"]
    printed = run("predict", *arguments, status=1, cwd=tmp_path)
    assert "install libgomp" in printed and "libomp on macOS" in printed


def test_cascades_past_the_threshold_leave_room_for_the_others(command, tmp_path):
    stored("constant", tmp_path)
    shutil.copy(STORED / "today.csv", tmp_path)
    printed = command("predict --workdir=run --input=today.csv --threshold=8 --top=6")
    parts = printed.split("Already reached 8 (8):")
    assert [x.count("%\n") for x in parts] == [3, 0]
    assert [x.count("reached\n") for x in parts] == [0, 3]


def test_help_and_slips_need_no_heavy_import(tmp_path):
    stored("constant", tmp_path)
    lines = {f"{name} {x}": n for name in COMMANDS for x, n in [("--help", 0), ("--wrong", 2)]}
    lines |= {"--help": 0, "trian": 2, "predict": 2, "train --config=nowhere": 1}
    lines |= {f"train --config=events --config.data.{x}=none.csv": 1 for x in ("path", "pth")}
    lines |= {"describe --input=none.csv": 1, "predict --workdir=run --input=none.csv": 1}
    lines |= {"evaluate --workdir=none": 1, "whatif --workdir=none --measure=unseen": 1}
    script = f"""
import sys
from cascade_jax.__main__ import main
for line, status in {lines}.items():
    sys.argv = ["cascade-jax", *line.split()]
    try:
        sys.exit(main() or 0)
    except SystemExit as end:
        assert end.code == status, line
    assert not {{"jax", "numpy", "pyarrow"}} & set(sys.modules), line
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()
    assert os.listdir(tmp_path) == ["run"]


@pytest.mark.parametrize(("model", "table"), [("constant", "today.csv"), ("hip", "daily.csv")])
@pytest.mark.filterwarnings("error:Glyph")
def test_ids_stay_text_from_input_to_every_output(command, tmp_path, model, table):
    stored(model, tmp_path)
    rows = pd.read_csv(STORED / table, dtype=str)
    one = rows[rows.iloc[:, 0] == rows.iloc[0, 0]]
    named = pd.concat(one.assign(**{rows.columns[0]: name}) for name in IDS)
    named.to_parquet(tmp_path / "in.parquet", index=False)
    ask = "--workdir=run --input=in.parquet" + " --age=1h" * (model == "constant")
    for suffix in outputs.SUFFIXES:
        printed = command(f"predict {ask} --top=20 --output=\x1b{suffix}")
        assert r"\x1b[2Jgone" in printed and r"two\nlines" in printed and "\x1b" not in printed
    for suffix, separator in [(".csv", ","), (".tsv", "\t")]:
        with (tmp_path / f"\x1b{suffix}").open(newline="", encoding="utf-8") as file:
            found = [row[0] for row in csv.reader(file, delimiter=separator)][1:]
        assert found == [x.replace("=1+1", "'=1+1") for x in IDS]
    assert pd.read_parquet(tmp_path / "\x1b.parquet").iloc[:, 0].tolist() == IDS
    cells = openpyxl.load_workbook(tmp_path / "\x1b.xlsx").active["A"][1:]
    assert all(cell.data_type == "s" and cell.hyperlink is None for cell in cells)
    assert all(name in (x.value, unescape(x.value)) for x, name in zip(cells, IDS, strict=True))
    if model == "hip":
        named[named["item"].isin(["$x^$", "\u5fae\u535a"])].to_parquet(tmp_path / "in.parquet")
        command(f"whatif {ask} --measure=unseen --plot=plot.svg")
        drawn = (tmp_path / "plot.svg").read_text()
        assert "<!-- $x^$ -->" in drawn and r"<!-- \u5fae\u535a -->" in drawn


@pytest.mark.parametrize(
    ("ids", "message"), [(["x" * 2**15], "32,767 characters"), (np.zeros(2**20), "1,048,575 rows")]
)
def test_what_a_worksheet_cannot_hold_is_refused(tmp_path, ids, message):
    with pytest.raises(UserError, match=message):
        outputs.write_table(pd.DataFrame({"cascade": ids}), tmp_path / "out.xlsx")
    assert not contents(tmp_path)
