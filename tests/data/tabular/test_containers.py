"""However a table is packed, encoded or divided, it reads as the plain file does."""

import datetime
import json
import lzma
import zipfile
from compression import zstd

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from builders import listed
from export_builders import lines
from forecast_builders import assert_same, export, fitted, today
from hypothesis import given
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.tabular import json_records, sources, streams

ROWS = [
    {"cascade": "café", "user": "zoë", "parent": None, "time": "2024-03-05T08:00:00Z"},
    {"cascade": "café", "user": "zoé", "parent": "zoë", "time": "2024-03-05T08:01:00Z"},
    {"cascade": "café", "user": "œ€", "parent": "zoé", "time": "2024-03-05T09:00:00Z"},
]
TREE = {"café": [("zoë", 0, None), ("zoé", 60, "zoë"), ("œ€", 3600, "zoé")]}
CSV = pd.DataFrame(ROWS).to_csv(index=False)


@pytest.fixture
def save(tmp_path):
    def save(content, name="events"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("block", [128, 2**20])
def test_encodings(save, monkeypatch, encoding, block):
    monkeypatch.setattr(streams, "HEAD_BYTES", block)
    late = CSV.replace("time\n", "time\n" + "\n" * 200)
    for text in (CSV, CSV.replace(",", "\t"), late, lines(ROWS)):
        assert listed(read_events(save(text.encode(encoding)))) == TREE


@given(
    st.lists(
        st.text(st.characters(categories=["L", "S", "N"]), min_size=1), min_size=1, unique=True
    )
)
def test_any_names_in_utf8_come_back_as_they_were(tmp_path_factory, names):
    names = [f"c{x}c" for x in names]
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_text("cascade,time\n" + "".join(f"{x},1\n" for x in names))
    assert read_events(path, columns="roots=first").ids.to_pylist() == names


def test_a_long_window_several_frames_and_other_archives(save, tmp_path):
    packed = b""
    for part in (CSV[:50], CSV[50:]):
        packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
        packed += packer.compress(part.encode()) + packer.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(packed)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/events.csv", CSV)
        archive.writestr("__MACOSX/data/._events.csv", b"\0\xff")
    for path in (
        save(packed, "a.zst"),
        save(lzma.compress(CSV.encode()), "a.xz"),
        tmp_path / "a.zip",
    ):
        assert listed(read_events(path)) == TREE
        with pytest.raises(UserError, match="Cannot read"):
            read_events(save(path.read_bytes()[:-9], path.name))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "[" + "\n,".join(map(json.dumps, ROWS)) + "]",
        json.dumps({"meta": {"tags": [{"a": 1}]}, "answer": {"rows": ROWS}}, indent=1),
        lines({"page": i, "data": [x]} for i, x in enumerate(ROWS)),
        "\n".join(json.dumps(x, indent=1) for x in ROWS),
        "".join(map(json.dumps, ROWS)),
        lines([None, *ROWS]) + "\n\n",
        lines(ROWS) + '{"cascade": "café", "user": "ne',
        (lines(ROWS) + '{"cascade": "café').encode()[:-1],
        "\n".join(json.dumps(x | {"text": "\ud83d", "score": float("nan")}) for x in ROWS),
    ],
    ids=range(11),
)
def test_json_as_people_save_it(save, text):
    assert listed(read_events(save(text))) == TREE


def test_dots_reach_nested_keys_in_any_container(save, tmp_path):
    rows = [
        x | {"user": {"of": {"id": x["user"]}}, "parent": x["parent"] and {"id": x["parent"]}}
        for x in ROWS
    ]
    pl.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    for source in (
        save(lines(rows)),
        tmp_path / "a.parquet",
        pd.DataFrame(rows),
        pl.DataFrame(rows),
        pd.json_normalize(rows).drop(columns="parent"),
    ):
        assert listed(read_events(source, columns="user=user.of.id,parent=parent.id")) == TREE


def test_a_key_may_first_appear_late_and_change_its_type(save, monkeypatch):
    monkeypatch.setattr(streams, "HEAD_BYTES", 64)
    rows = [{"cascade": x, "user": x, "time": 5} for x in range(9)]
    rows.append({"cascade": "8", "user": 10**20, "from": 8, "time": 5.5})
    found = listed(read_events(save(lines(rows)), columns="parent=from"))
    assert found["8"] == [("8", 0, None), (str(10**20), 0.5, "8")]


def test_every_column_is_listed_and_no_other(save):
    row = {f"k{i}": {"x": 1} for i in range(30)} | {"text": '"cascade": 1'}
    with pytest.raises(UserError, match=r"columns are: 'k0\.x', .*'k29\.x', 'text'\. Name"):
        read_events(save(lines([row])))


def test_limits_of_json(save, monkeypatch):
    def nested(depth):
        return lines(ROWS).replace("}", f', "x": {"[" * depth}{"]" * depth}}}')

    assert listed(read_events(save(nested(json_records.MAX_DEPTH)))) == TREE
    with pytest.raises(UserError, match="line 1 nests deeper than the limit"):
        read_events(save(nested(10**6)))
    for module, limit in (
        (streams, "MAX_BYTES"),
        (sources, "MAX_ROWS"),
    ):
        with monkeypatch.context() as patch, pytest.raises(UserError, match="limit"):
            patch.setattr(module, limit, 2)
            read_events(save(json.dumps(ROWS)))


def test_a_workbooks_first_sheet_with_the_columns(tmp_path):
    book, began = openpyxl.Workbook(), datetime.datetime(2024, 3, 5, 23)
    book.active.append(["Notes", "time"])
    sheet = book.create_sheet("Posts")
    for row in [["Exported today"], [], ["Cascade", "User", "Time", "Text"]]:
        sheet.append(row)
    for user, seconds in enumerate([0, 59.9996, 3600]):
        sheet.append([123456789012345, user, began + datetime.timedelta(seconds=seconds), 'a\n"b'])
    book.save(path := tmp_path / "posts.xlsx")
    assert listed(read_events(path)) == {
        "123456789012345": [("0", 0, None), ("1", 60, "0"), ("2", 3600, "0")]
    }
    sheet["A5"] = 1632700000000000001
    book.save(path)
    with pytest.raises(UserError, match=r"sheet 'Posts', line 5: the cascade .* lost digits"):
        read_events(path)


def test_files_by_list_folder_or_pattern(save, tmp_path):
    roots = save(pd.DataFrame(ROWS[:1]).drop(columns="parent").to_csv(sep=";"), "in/a.csv")
    rest = save(lines(ROWS[1:]), "in/2024/b.jsonl")
    for name in ("in/README.md", "in/.DS_Store", "in/_SUCCESS"):
        save("Nothing", name)
    save("", "in/quiet.jsonl")
    for source in ([roots, rest, roots], tmp_path / "in", f"{tmp_path}/in/**/*.[cj]s*"):
        assert listed(read_events(source, columns="parent=parent")) == TREE
    save(lines([ROWS[1], ROWS[2] | {"time": "soon"}]), "in/2024/b.jsonl")
    with pytest.raises(UserError, match=r"b\.jsonl, line 2: the time 'soon'"):
        read_events([roots, rest])
    with pytest.raises(UserError, match="no file"):
        read_events(tmp_path / "*.zst")


def test_a_run_trains_on_a_pattern_and_never_writes_over_its_files(tmp_path, command):
    table = export(0)
    for i in range(2):
        table[i::2].to_csv(tmp_path / f"part{i}.csv", index=False)
    ages = "--config.data.window=1h --config.data.horizon=24h --config.model.name=constant"
    command(f"train --config=events --workdir=run --config.data.path=part*.csv {ages}")
    command("evaluate --workdir=run")
    asked = "predict --workdir=run --input=part0.csv --input=part1.csv"
    command(f"{asked} --output=forecast.csv")
    assert len(pd.read_csv("forecast.csv")) == table.cascade.nunique()
    for line in (asked, "describe --window=1h --input=*.csv", "describe --window=1h --input=."):
        assert "also an input" in command(f"{line} --output=part1.csv", status=1)


def test_an_output_may_be_written_again_beside_a_daily_table(save, command):
    save("item,day,views\na,1,5\na,2,3\n", "in/daily.csv")
    for _ in range(2):
        command("describe --input=in --output=in/summary.csv")
    assert "also an input" in command("describe --input=in --output=in/daily.csv", status=1)


def test_polars_and_arrow_tables():
    model, table = fitted("trees"), pa.Table.from_pandas(today())
    frame = pl.from_arrow(table).with_columns(pl.col("cascade").cast(pl.Categorical))
    for source in (table, frame, [frame[:100], table[100:]]):
        assert_same(model.predict(source), model.predict(today()))


@pytest.mark.parametrize(
    "text", ["", "cascade,time\n", "[]", '{"data": []}', '{"meta": {"result_count": 0}}', "null\n"]
)
def test_an_export_with_no_rows_gives_an_empty_forecast(save, text):
    model, path = fitted("forecaster"), save(text)
    for options in ({"threshold": 50, "now": "2024-01-01T00:00Z"}, {"age": "1h", "end": "1h"}):
        found, usual = model.predict(path, **options), model.predict(today(), **options)
        assert len(found) == 0 and list(found) == list(usual)
    assert cascade_jax.describe_events(path, "1h").empty
    with pytest.raises(UserError, match="no rows"):
        cascade_jax.fit(path, "1h", "24h")


def test_an_empty_daily_table_gives_an_empty_forecast(save, request, command):
    stored, path = request.config.rootpath / "tests/format_3", save("item,day,views\n")
    for options in ("", "--now=latest", "--now=2024-01-01 --threshold=9"):
        command(f"predict --workdir={stored}/hip --input={path} --output=out.csv {options}")
        assert pd.read_csv("out.csv").empty
    command(f"describe --input={path} --output=out.csv")
    assert list(pd.read_csv("out.csv")) == ["item", "first_day", "days", "missing_days", "views"]


@pytest.mark.parametrize(
    ("times", "columns", "ages"),
    [
        (["2013", "2013-02", "2013-02-03"], "", [0, 31 * 24, 33 * 24]),
        (["Dec 2012", "Jan 2013"], "", [0, 31 * 24]),
        (["2021-11-07 01:30 EDT", "2021-11-07 01:30 EST", "2021-11-07 09:30 CET"], "", [0, 1, 3]),
        (["2021-06-01 09:00 UTC", "2021-06-01 15:30 IST"], "utc_offset=+05:30", [0, 1]),
    ],
)
def test_partial_dates_and_zone_names(times, columns, ages):
    events = read_events(pd.DataFrame({"cascade": "c", "time": times}), columns=columns)
    assert (events.age / 3600).tolist() == ages


def test_years_alone_are_years_if_the_window_has_a_unit():
    table = pd.DataFrame({"cascade": "c", "time": [2010, 2011, 2012, 2015]})
    for span in (("2y", "5y"), (2, 5)):
        assert cascade_jax.describe_events(table, *span).iloc[0].tolist()[3:] == [2, 1]
