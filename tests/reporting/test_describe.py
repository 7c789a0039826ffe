"""The `describe` command and the tables it writes."""

import csv
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from etils import epath

from cascade_jax.errors import UserError
from cascade_jax.reporting import outputs

IDS = ["007", "=1+1", "<script>", 'a,"b"', "1900000000000000001", "NA", "明", "a\rb"]
TABLE = pd.DataFrame({"cascade": IDS, "growth": [1.0, 2.5, None, 4, 5, 6, 1.7e12, 0]})


def describe(folder, *flags):
    (folder / "events.csv").write_text(
        "cascade,user,parent,time\n"
        "007,a,,2024-01-01T00:00:00Z\n007,b,a,2024-01-01T00:30:00Z\n007,c,b,2024-01-01T05:00:00Z\n"
        "lost,d,e,2024-01-01T06:00:00Z\nnew,a,,2024-01-03T00:00:00Z\n"
    )
    command = [sys.executable, "-m", "cascade_jax.describe", "--input=events.csv", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_describe(tmp_path):
    result = describe(tmp_path, "--window=1h", "--horizon=24h", "--output=out/cascades.csv")
    assert "3 (1 open, 1 complete, 1 no_root)" in result.stdout
    assert "stop at 2024-01-03T00:00:00Z" in result.stdout + result.stderr
    assert (tmp_path / "out/cascades.csv").read_text().splitlines() == [
        "cascade,status,start,observed,growth",
        "007,complete,2024-01-01T00:00:00Z,2,1",
        "lost,no_root,,,",
        "new,open,2024-01-03T00:00:00Z,1,0",
    ]


def test_an_error_is_a_message_and_the_input_is_safe(tmp_path):
    result = describe(tmp_path, "--window=1h", "--output=./events.csv")
    assert result.returncode != 0
    assert "also an input" in result.stderr and "Traceback" not in result.stderr
    assert (tmp_path / "events.csv").read_text().startswith("cascade,user")


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_keeps_ids(tmp_path, suffix, separator):
    outputs.write_table(TABLE, tmp_path / f"out.{suffix}")
    with (tmp_path / f"out.{suffix}").open(newline="") as file:
        ids, growth = zip(*csv.reader(file, delimiter=separator), strict=True)
    assert list(ids[1:]) == [x.replace("=1+1", "'=1+1") for x in IDS]
    assert growth[1:] == ("1", "2.5", "", "4", "5", "6", "1700000000000", "0")


def test_parquet_keeps_ids(tmp_path):
    outputs.write_table(TABLE, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), TABLE)


def test_a_workbook_holds_ids_as_text_cells(tmp_path):
    outputs.write_table(TABLE[:-1], tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(x.value, x.data_type) for x in sheet["A"][1:]] == [(x, "s") for x in IDS[:-1]]
    assert [x.value for x in sheet["B"][1:4]] == [1, 2.5, None]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(type(epath.Path(tmp_path)), "write_bytes", fill_the_disk)
    with pytest.raises(UserError, match="No space"):
        outputs.write_table(TABLE, tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_output_names(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for name, message in [("out.pdf", "must end in"), ("", "an input"), ("link.csv", "an input")]:
        with pytest.raises(UserError, match=message):
            outputs.check_output(tmp_path / name, [tmp_path / "in.csv"])
