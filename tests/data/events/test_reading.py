"""Every format, with the awkward inputs that trip up cascade tools."""

import gzip
import logging
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data.daily.reading import read_series
from cascade_jax.data.events import moments
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import sources, streams, units
from cascade_jax.errors import UserError
from cascade_jax.reporting import summary

HEADER = "cascade,user,parent,time\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="events.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def table(rows):
    return HEADER + "\n".join(rows.split()) + "\n"


def line(paths, name="c", published=1600000000):
    return f"{name}\t{paths.split(':')[0]}\t{published}\t{len(paths.split())}\t{paths}\n"


def counts(events, window=10, horizon=100):
    described = summary.of_events(events, window, horizon).drop_columns("start").to_pylist()
    return {row["cascade"]: (row["observed"], row["growth"]) for row in described}


AWKWARD = {
    "unsorted paths": (line("1:0 1/5:50 1/2/4:9 1/6:900 1/2:1 1/3:7"), (4, 1), [-1, 0, 0, 1, 0, 0]),
    "root row last": (table("c,z,y,103 c,y,x,101 c,w,x,165 c,x,,100"), (3, 1), [-1, 0, 1, 0]),
    "gap in a path": (line("1:0 1/2:2 1/2/8/3:5 1/9/4:7 1/9/5:40"), (4, 1), [-1, 0, 1, 0, 0]),
    "absent parent": (table("c,x,,0 c,y,lost,5 c,z,y,8 c,w,lost,30"), (3, 1), [-1, 0, 1, 0]),
    "late parent": (line("1:0 1/2/3:3 1/2:25 1/4:6"), (3, 1), [-1, 0, 0, 0]),
    "repeats": (line("1:0 1/2:70 1/1:1 1/2:2 1/1/3:4 1/4:30 1/3/4:80"), (3, 1), [-1, 0, 0, 0]),
    "ties": (table("c,a,b,7 c,b,r,7 c,d,r,0 c,r,,0 c,e,a,12"), (4, 1), [-1, 0, 0, 2, 3]),
    "tied cycle": (table("c,r,,0 c,a,b,1 c,b,a,1 c,d,a,1"), (4, 0), [-1, 0, 0, 1]),
    "window edge": (
        table("c,r,,1700000001 c,a,r,1700000010 c,b,r,1700000011 c,d,r,1700000101"),
        (2, 1),
        [-1, 0, 0, 0],
    ),
    "milliseconds": (table("c,r,,1700000000250 c,a,r,1700000000259"), (2, 0), [-1, 0]),
    "crlf and blanks": ("\r\n" + line("1:0 1/2:1 1/3:15").replace("\n", " \r\n\r\n"), (2, 1), None),
    "spreadsheet": (
        '\ufeffcascade,user,parent,time\r\nc,"Ito, Ai",,0\r\nc,zoé,"Ito, Ai",4 \r\nc,明,zoé,15\r\n',
        (2, 1),
        [-1, 0, 1],
    ),
    "lone root": (line("6:0"), (1, 0), [-1]),
    "root without a path": ("c\t6\t1600000000\t1\t6/7:5\n", (2, 0), [-1, 0]),
    "ids are text": (
        table("c,01,,0 c,1,01,1 c,NA,1,2 c,null,NA,3 c,9000000000000000001,null,4")
        + "c,9000000000000000002,01,20",
        (5, 1),
        [-1, 0, 1, 2, 3, 0],
    ),
    "placeholder root": (line("-1:0 -1/8:3 -1/8/9:7 -1/7:20"), (3, 1), [-1, 0, 1, 0]),
    "wrong count": ("c\t9\t1600000000\t7\t9:0 9/1:1 9/2:20\n", (2, 1), None),
    "utc offsets": (
        table("c,r,,2021-06-01T09:00:00+09:00 c,a,r,2021-06-01T00:00:09Z")
        + "c,b,r,2021-05-31T20:00:10-04:00",
        (2, 1),
        None,
    ),
    "two roots": (table("c,b,,25 c,a,,20 c,d,b,29 c,e,a,35 c,a,,70"), (3, 1), [-1, 0, 1, 0]),
    "anonymous": (table("c,a,,0 c,,a,2 c,,a,3 c,b,a,4 c,,a,50"), (4, 1), None),
    "before the root": (table("c,a,r,3 c,r,,5 c,a,r,20 c,b,r,4"), (1, 1), [-1, 0]),
    "R's NA": (table('"c","a",NA,0 "c",NA,"a",2 "c",NA,"a",3 "c","b","a",50'), (3, 1), None),
    "MySQL's NULL": (
        "cascade,post,parent_post,time\nc,1,\\N,0\nc,2,1,2\nc,3,2,50\n",
        (2, 1),
        [-1, 0, 1],
    ),
    "16-digit parents from pandas": (
        table("c,1,,0 c,3500000000000001,1.0,2 c,3,3500000000000001.0,3"),
        (3, 0),
        [-1, 0, 1],
    ),
    "unquoted text between tabs": (
        'cascade\ttime\ttext\nc\t0\t"oh\nc\t1\thi\nc\t2\tno"\nc\t50\t"\n',
        (3, 1),
        None,
    ),
    "no users": ("cascade,time\nc,7\nc,5\nc,5\nc,40\n", (3, 1), [-1, 0, 0, 0]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_inputs(save, name):
    text, expected, parents = AWKWARD[name]
    events = read_events(save(text))
    assert counts(events) == {"c": expected}
    assert parents is None or events.parent.tolist() == parents


def test_a_cascade_without_a_root_is_named_and_the_rest_load(save, caplog):
    events = read_events(save(table("007,a,,0 7,c,d,5 007,b,a,2")))
    assert list(counts(events).items()) == [("007", (2, 0)), ("7", (None, None))]
    assert "'7'" in caplog.text


def test_a_column_of_unknown_followers_is_no_column(save):
    assert read_events(save("cascade,time,followers\nc,0,\nc,1,NA\n")).followers is None


def test_repairs_are_counted(save, caplog):
    caplog.set_level(logging.INFO, "cascade_jax")
    read_events(save(table("c,r,,5 c,a,r,1 c,b,r,6 c,b,r,7 c,b,r,8 c,d,gone,9")))
    for message in ("root: 1.", "cascade: 2.", "by then: 1.", "stop at 9."):
        assert message in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (line("1:0", "twin") + line("2:0") + line("3:0", "twin"), "line 3: the id 'twin'"),
        (line("1:0") + "\nd\t1\n", "line 3"),
        (line("1:0 1/2:soon"), "line 1: the age 'soon'"),
        (line("1:0 1/2"), "line 1: the path '1/2'"),
        ("c\t7\t1600000000\t2\t007:0 007/2:5\n", "line 1: the root '7' begins none"),
        ("c\t7\t19054\t1\t7:0 7/2:5\n", "line 1.*spreadsheet's day number"),
        (table("c,a,,45356.33 c,b,a,45356.35"), "line 2.*spreadsheet's day number.*--time_unit"),
        (HEADER + "c,a,,0\n\nc,b,a,noon\n", "line 4: the time 'noon'"),
        (HEADER + "c,a,,noon\n", "line 2: the time 'noon'"),
        (HEADER + "c,a,,0\nc,b,a,inf\n", "line 3: the time 'inf'"),
        (HEADER + "c,a,,0\nc,b,a,\n", "line 3: the time is empty"),
        (HEADER + "c,a,,0\n,b,a,1\n", "line 3: the cascade is empty"),
        (HEADER + "c,a,,0\nc,b,a,1,5\n", "line 3: 'c,b,a,1,5' has 5 fields"),
        ('cascade,time,text\nc,0,hi\nc,1,"oh\nc,2,no\n', "line 3: a quote"),
        (HEADER + 'c,"a\nb",,0\n', "line 2: the user .* stray quote"),
        (HEADER.encode() + b"c,zo\x81,,0\n", "line 2 is not text"),
        ("id,when\n1,2\n", "no column 'cascade'. Its columns are: 'id', 'when'.*--columns"),
        ("cascade,time,time\nc,1,2\n", "two columns"),
        ("cascade,parent_post,time\nc,,2\n", "no `post` column"),
        (HEADER + "c,a,,1\nTotal,,,1\n", "line 3.*totals"),
        (line("1:0 1/2:5").replace("\t", ","), "a tab between fields"),
        (gzip.compress(table("c,a,,0").encode(), mtime=0), "compressed, its name must end in"),
        (table("c,12,,0 c,1.23457E+17,12,1"), "line 3: the user .* lost digits"),
        (table("c,1,,0 c,2,1.7000000000000003e+18,1"), "line 3: the parent .* lost digits"),
        (table("c,1,,0 c,2,17000000000000002.0,1"), "line 3: the parent .* lost digits"),
        (table("c,a,,0 #NAME?,a,,1"), "line 3.*spreadsheet's error"),
        ("cascade\ttime\nc\t35\nc\t1.200\n", "line 3: the time '1.200' is ambiguous"),
        ('cascade,time,text\nc,0,"oh\nc,1,hi\nc,2,no"\n', "line 2: a quote"),
        ('cascade,time,text\nc,0,"oh\nc,2,no"\n', "line 2: a quote"),
        ('cascade,time,text\nc,0,"oh\nc,2,no"', "line 2: a quote"),
        (
            '{"cascade": "c", "time": 0, "user": {"id": 1}}',
            "line 1: 'user' holds further values.*user.id",
        ),
        ('{"cascade": "c", "meta": {"time": 0}}', "no column 'time'"),
        (b"PAR1 and no more", "damaged Parquet"),
        ('{"cascade": "c", "time": 0}\n{"cascade"\n{"cascade": "c", "time": 1}', "line 2"),
        ("# citing cited\n1\t2\n", "--items"),
        ("1\t5 6\t2005\t2\t5:6:1\t3 4\n", "no event times"),
    ],
)
def test_bad_files_are_refused_with_the_place_and_the_value(save, content, message):
    with pytest.raises(UserError, match=message):
        read_events(save(content))


@pytest.mark.parametrize("ending", [b"\xff,1\n", b"\xe2\x82"], ids=["invalid", "cut off"])
def test_bytes_that_are_not_utf8_are_found_past_the_head(tmp_path, ending):
    row = ("€" * 333 + ",1\n").encode()
    count = streams.HEAD_BYTES // len(row) + 5
    (tmp_path / "events.csv").write_bytes(b"cascade,time\n" + row * count + ending)
    with pytest.raises(UserError, match=f"line {count + 2} is not text"):
        read_events(tmp_path / "events.csv")


def test_missing_and_oversized_files(save, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="no file"):
        read_events(tmp_path / "absent.csv")
    with pytest.raises(UserError, match="Cannot read"):
        read_events(save(gzip.compress(table("c,a,,0").encode())[:-6], "cut.csv.gz"))
    with pytest.raises(UserError, match=r"header of .* limit of 1 MiB"):
        read_events(save("cascade,time" + f",{'x' * 999}" * 1100 + "\nc,0\n"))
    for limit in ("MAX_COLUMN_BYTES", "MAX_ROWS", "MAX_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(sources if hasattr(sources, limit) else streams, limit, 100)
            for text in (table("c,a,,0 " * 101), line("1:0 " * 101)):
                for path in (save(text), save(gzip.compress(text.encode()), "events.gz")):
                    with pytest.raises(UserError, match="limit"):
                        read_events(path)


@pytest.mark.parametrize("read", [read_events, read_series])
def test_running_out_of_memory_is_a_message(save, monkeypatch, read):
    monkeypatch.setattr(streams, "text_blocks", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(UserError, match="not enough memory"):
        read(save("cascade,time,day,views\nc,1,1,1\n"))


SAMPLES = [
    table("c,a,,0 c,b,a,2.5 d,b,,2024"),
    table("c,a,,2024-03-05T08:00:00Z c,b,a,13/03/2024"),
    line("1:0 1/2:5 1/2/3:7") + line("4:0", "d"),
    "c\t1:0\t1,2:5\t3\n",
    "c\t1\t1600000000\t2\t1:2:5 2:3:9\t4\n",
    '{"cascade": 1, "time": 0, "followers": 3}\n{"cascade": 1, "time": 2}\n',
]
EDITS = st.tuples(
    st.integers(0, 90), st.integers(0, 3), st.text('\t\n\r ,;:/"-.0e\0é{', max_size=3)
)


@given(st.lists(EDITS, min_size=1, max_size=3))
def test_damaged_files_load_or_are_refused_cleanly(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    for text in SAMPLES:
        for position, length, new in edits:
            text = text[: position % len(text)] + new + text[position % len(text) + length :]
        path.write_bytes(text.encode())
        try:
            counts(read_events(path), 1)
        except UserError as error:
            assert len(str(error)) < 600


@pytest.mark.parametrize(
    "name", ["frame", "e.csv", "e.csv.gz", "e.tsv.bz2", "e.parquet", "e.jsonl.gz"]
)
def test_simulated_events_survive_every_table_format(tmp_path, name):
    events = simulator.simulate(cascades=20, users=300)
    source = frame = simulator.to_table(events)
    if name != "frame":
        source = tmp_path / name
    if "sv" in name:
        frame.to_csv(source, sep="\t" if "tsv" in name else ",", index=False)
    elif "parquet" in name:
        frame.to_parquet(source)
    elif "jsonl" in name:
        frame.to_json(source, orient="records", lines=True)
    read = read_events(source, time_unit="s")
    for field in ("ids", "users", "start", "offsets", "age", "user", "parent", "followers"):
        np.testing.assert_array_equal(getattr(read, field), getattr(events, field))
    assert read.unix_clock


def test_integer_ids_that_pandas_made_floats(save):
    frame = pd.DataFrame(
        {"cascade": 1, "user": [7, 8, 9], "parent": [None, 7, 8], "time": [1, 2, 3]}
    )
    for source in (frame, save(frame.to_csv())):
        assert read_events(source).parent.tolist() == [-1, 0, 1]
    with pytest.raises(UserError, match="lost digits"):
        read_events(frame.assign(parent=frame.parent * 1e18))


def test_typed_and_mixed_columns(save):
    time = pd.to_datetime(["2024-01-01 09:00", "2024-01-01 09:01"]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"cascade": pd.Categorical(["c", "c"]), "user": [1, "b"], "time": time})
    events = read_events(frame.set_index("cascade"))
    assert (events.start[0], events.age[1], events.unit_seconds) == (1704067200, 60, 1)
    assert read_events(frame.assign(time=time - time[0])).age[1] == 60
    text = '{"cascade":1,"user":7,"time":1}\n{"cascade":"1","user":"b","parent":7,"time":"2"}'
    assert read_events(save(text)).parent.tolist() == [-1, 0]


TIMES = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 00:01"])


@pytest.mark.parametrize(
    "columns",
    [
        {"time": TIMES.to_period("min")},
        {"time": pd.Categorical(TIMES.to_period("min"))},
        {"time": [TIMES[0].date(), TIMES[1].to_pydatetime()]},
        {"time": [20240101000000, 20240101000100]},
        {"user": [uuid.UUID(int=7), uuid.UUID(int=8)], "parent": [None, str(uuid.UUID(int=7))]},
        {"parent": pd.array([None, 7], "Int64"), "user": pd.Categorical([7, 8])},
        {"parent": pd.array([None, "7"], "string"), "user": pd.array([7, 8], "int64[pyarrow]")},
        {"parent": pd.arrays.SparseArray([np.nan, 7])},
        {"parent": ["nan", "7.0"]},
    ],
)
def test_kinds_of_column_in_a_frame(columns, caplog):
    caplog.set_level(logging.INFO, "cascade_jax")
    usual = {"cascade": "c", "user": [7, 8], "parent": [None, 7], "time": TIMES}
    events = read_events(pd.DataFrame(usual | columns))
    assert (events.start.tolist(), events.age.tolist()) == ([1704067200], [0, 60])
    assert "attached higher up" not in caplog.text


def test_a_clock_in_float32_is_refused():
    with pytest.raises(UserError, match="float32"):
        read_events(pd.DataFrame({"cascade": "c", "time": np.float32([1.7e9, 1.7e9 + 60])}))


def test_what_may_be_misnamed_is_reported(save, caplog):
    caplog.set_level("INFO")
    read_events(save("cascade,time,user,Parent ID\nc,0,a,\nc,1,NULL,a\nc,2,NULL,a\n"))
    assert "add parent=Parent ID to --columns" in caplog.text
    assert "'NULL' is read as an empty cell" in caplog.text


def test_other_column_names(save):
    path = save("Tweet ID,created_at,time\nc,5,x\nc,7,y\n")
    assert counts(read_events(path, columns="cascade=tweet_id, time=created_at")) == {"c": (2, 0)}
    with pytest.raises(UserError, match="no column 'author'"):
        read_events(path, columns="cascade=tweet_id,user=author")
    with pytest.raises(UserError, match="on the left"):
        read_events(path, columns="tweet_id=cascade")


def test_times_from_each_start(save):
    path = save(table("c,a,,0 c,b,a,30 d,a,,0"))
    assert np.isnan([read_events(path).start, read_events(path).followed]).all()
    assert read_events(path, end="2h", time_unit="min").followed.tolist() == [120, 120]

    items = save("cascade,published\nd,200\nc,100\nother,\n", "items.csv")
    events = read_events(path, items=items, columns="start=published")
    assert (events.start.tolist(), events.followed.tolist()) == ([100, 200], [100, 0])

    items = save("cascade,start\nc,1970-01-01T01:00\nd,1970-01-01T02:00\n", "items.csv")
    assert read_events(path, items=items, time_unit="min").start.tolist() == [60, 120]
    with pytest.raises(UserError, match="time_unit"):
        read_events(path, items=items)
    with pytest.raises(UserError, match="'d' has no start"):
        read_events(path, items=save("cascade,start\nc,1\n", "items.csv"))


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([], 4990),
        ([("0", "late", "0", 4e9)], 4990),
        ([("0", "late", "0", 9000), ("1", "late", "0", 4e9)], 4990),
        ([("new", "0", "", 4e9)], 4990),
        ([("0", "late", "0", 5050)], 5050),
        ([("new", "0", "", 9000), ("new", "1", "0", 9010)], 4990),
        ([(f"new{i}", "0", "", 9000 + i) for i in range(8)], 9007),
    ],
)
def test_the_default_end_ignores_strays_only(extra, expected):
    rows = [(str(i // 10), str(i % 10), "0" if i % 10 else "", 10 * i) for i in range(500)]
    events = read_events(pd.DataFrame(rows + extra, columns=HEADER.strip().split(",")))
    assert events.followed[0] == expected


def test_the_end_of_a_small_file_is_its_last_event(save):
    assert read_events(save(table("c,a,,1 c,b,a,2 c,d,a,3 c,e,a,900"))).followed[0] == 899


def test_moments_and_units(save):
    events = read_events(save(line("1:0 1/2:3", published="1970-01-11")), end="1970-01-21")
    assert (events.unit_seconds, events.start[0], events.followed[0]) == (units.DAY, 10, 10)
    assert moments.parse_moment("1970-01-02T12:00:00Z", events) == 1.5
    assert moments.parse_moment("7", events) == 7
    assert moments.in_unit(events, units.HOUR).age[1] == 72
    with pytest.raises(UserError, match="unknown unit"):
        moments.in_unit(events, None)
    with pytest.raises(UserError, match="before the first"):
        read_events(save(line("1:0")), end="86400")


def test_prepared_files_are_pooled_and_carry_labels(save, tmp_path):
    save("c\t1\t1600000000\t3\t1:2:1 2:3:1\t7\n", "cascade_train.txt")
    save("c\t1:0\t1,2,3:3500\t1,2:40\n", "shortestpath_train.txt")
    save("d\t4\t1600000500\t2\t4:5:1\t0\r\n", "cascade_test.txt")
    save(gzip.compress(b"d\t4:0\t4,5:9\r\n"), "shortestpath_test.txt.gz")
    events = read_events(tmp_path)
    assert counts(events, 3600, 86400) == {"c": (3, 7), "d": (2, 0)}
    assert counts(events, 60, 86400)["c"] == (2, 8)
    assert counts(read_events(tmp_path / "cascade_train.txt"), 3600, 86400) == {"c": (3, 7)}
    with pytest.raises(UserError, match="longer than"):
        counts(events, 7200, 86400)


@pytest.mark.parametrize(
    "text", ["c\t1:0\t1,2:4\t1,2,3:9\t7\n", "c\t1\t160000\t3\t2:3:9 1:2:4\t7\n"]
)
def test_prepared_files_of_casflow_and_cascn(save, text):
    events = read_events(save(text, "train.txt"))
    assert (counts(events), events.parent.tolist()) == ({"c": (3, 7)}, [-1, 0, 1])


def test_citation_pairs(save, tmp_path):
    edges = save("# citing cited\n2 1\n3\t1\n3 2\n4 1\n1 1\n9 1\n", "cit.txt")
    dates = "# dates\n03 2003-01-01\n01 2000-01-01\n02 2001-01-01\n04 2010-01-01\n04 2002-01-01\n"
    named = read_events(edges, items=save(dates, "cit-dates.txt"))
    for events in (named, read_events(edges), read_events(tmp_path)):
        assert events.ids.to_pylist() == ["03", "01", "02", "04"]
        assert events.take(np.array([1])).parent.tolist() == [-1, 0, 0, 1]


@pytest.mark.parametrize(
    ("folder", "name", "cascades", "events"),
    [
        ("aps", "5years", 7301, 140_587),
        ("aps", "raw_sample_161.txt", 161, 2061),
        ("weibo_deephawkes", "1h", 1187, 66_653),
        ("weibo_deephawkes", "raw_casflow_sample.txt", 30, 7096),
        ("weibo_ced", "events.csv.gz", 3387, 1_278_567 - 48_731 - 2),
        ("twitter15_16", "events.csv.gz", 2139, 892_552),
        ("seismic", "marked_events.csv.gz", 100, 395_087),
        ("seismic", "times_events.csv.gz", 738, 3_023_540),
        ("auspol", "events.csv.gz", 3333, 10_504 - 125),
        ("news", "events.csv.gz", 21, 2311),
    ],
)
def test_real_data_loads_as_it_is(real_data, folder, name, cascades, events):
    read = read_events(real_data(folder) / name)
    assert (len(read), len(read.age)) == (cascades, events)
