"""A table as people save it gives the clean file's result, or a message that names the cause."""

import datetime
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data.events.reading import Precedent, read_events
from cascade_jax.data.tabular import tables, times, units
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError
from cascade_jax.models.point_process.feature_table import fit_features

CLEAN = "cascade,user,parent,time,followers\nc,a,,1.5,1200\nc,b,a,2000.25,\nd,b,,3,7\n"


def read(tmp_path, text):
    (tmp_path / "events.csv").write_bytes(text.encode())
    return read_events(tmp_path / "events.csv")


def read_times(tmp_path, *values):
    return read(tmp_path, "cascade;time\n" + "".join(f"{i};{x}\n" for i, x in enumerate(values)))


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,,,\n", "\n  \n", ",\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("2000", "2.000"),
        CLEAN.replace("1200", '"1,200"').replace("2000.25", '"2,000.25"'),
        CLEAN.replace("cascade,user,parent,time", ' Cascade ,USER,"Parent",Time'),
        CLEAN.replace("25,\n", "25,NA\n"),
        CLEAN.replace("\n", ",\n").replace("followers,", "followers"),
        CLEAN.replace("\n", ',"two\nlines"\n').replace('"two\nlines"', "text", 1),
        CLEAN.replace("\n", ",x\n").replace(
            "7,x", '7,"Colours:\nred, tan, blue, pink, grey, teal"'
        ),
        "cascade,user,parent,time,followers\nc,a,NA,1.5,1200\nc,b,a,2000.25,NA\nd,b,NA,3,7\n",
        "Reposts by cascade and time, März\nExported 2024-03-05\n\n" + CLEAN,
        CLEAN.replace("c,a,,", 'c, "a", "",').replace("b,a", 'b, "a"'),
        "sep=,\n" + CLEAN.rstrip(),
        CLEAN.replace("\n", ",x\n").replace(",x", ',"Watch time\n(hours)"', 1),
        CLEAN.replace("\nd", "\n\ufeff" + CLEAN.split()[0] + "\nd"),  # Two files, joined.
        CLEAN.replace(",", " | ").replace("\n", "\n---+---+---+---+---\n", 1) + "(3 rows)\n",
        "```\n|"
        + CLEAN.replace(",", "|")
        .replace("\n", "\n|:--|--|--|--|--:\n", 1)
        .replace("\nc", "\n|c")
        .replace("\nd", "\n|d")
        + "```\n",
    ],
)
def test_layouts(tmp_path, text):
    events = read(tmp_path, text)
    assert (events.ids.to_pylist(), events.users.to_pylist()) == (["c", "d"], ["a", "b"])
    assert (events.start.tolist(), events.age.tolist()) == ([1.5, 3], [0, 1998.75, 0])
    np.testing.assert_array_equal(events.followers, [1200, np.nan, 7])


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15T13:05:00Z",
        "2024-03-15 13:05",
        "2024-03-15T15:05:00.000000000+02:00",
        "2024-03-15 13:05:00 UTC",
        "2024/3/15 08:05:00 -0500",
        "15.03.2024 13:05",
        "15/03/2024 13:05:00",
        "3/15/2024 1:05 PM",
        "March 15th, 2024 at 1:05 p.m.",
        "15-Mar-24 13:05",
        "Fri Mar 15 13:05:00 +0000 2024",
        "Fri, 15 Mar 2024 13:05:00 GMT",
        "Fri Mar 15 13:05:00 2024",
        "Fri Mar 15 2024 14:05:00 GMT+0100 (Central European Standard Time)",
        "2024-03-15 14:05:00 +0100 CET",
        "2024-03-15T14:05+01:00[Europe/Paris]",
        "2024-03-15 18:35:00.0000000 +05:30",
        "3/15/24 13:05",
        "Freitag, 15. März 2024 13:05",
        "15 mars 2024 13:05",
        "15 de marzo de 2024, 1:05 p. m.",
        "2024年3月15日 13:05",
        "20240315130500",
    ],
)
def test_date_spellings(tmp_path, text):
    events = read_times(tmp_path, text)
    assert (events.start[0], events.unit_seconds, events.unix_clock) == (1710507900, 1, True)


def test_one_date_settles_day_and_month_for_all(tmp_path):
    assert np.diff(read_times(tmp_path, "01/02/2024", "13/02/2024").start) == 12 * units.DAY
    assert np.diff(read_times(tmp_path, "01/02/2024", "01/13/2024").start) == 11 * units.DAY


def test_a_named_order_settles_only_what_the_dates_leave_open():
    def days(*dates, **fields):
        events = read_events(pd.DataFrame({"cascade": ["a", "b"], "time": dates}), **fields)
        return np.diff(events.start)[0] / units.DAY

    assert days("01/02/2024", "02/02/2024", columns="date_order=day_first") == 1
    assert days("01.02.2024", "02.02.2024", columns="date_order=month_first") == 31
    assert days("24-03-15", "24-03-17", columns="date_order=year_first") == 2
    trained = Precedent(columns={"date_order": "month_first", "time": "created"})
    assert days("01/02/2024", "02/02/2024", precedent=trained) == 31
    assert days("01/02/2024", "13/02/2024", precedent=trained) == 12
    with pytest.raises(UserError, match="Use day_first"):
        days("01/02/2024", "02/02/2024", columns="date_order=us")


def test_mar_may_be_a_tuesday(tmp_path):
    assert np.diff(read_times(tmp_path, "mar. 5 mars 2024", "Mar 6 2024").start) == units.DAY


def test_a_user_called_nat_is_no_empty_cell(tmp_path):
    events = read(tmp_path, "cascade,user,parent,time\nc,b,Nat,2\nc,Nat,a,1\nc,a,NA,0\n")
    assert events.users.to_pylist() == ["Nat", "a", "b"]
    assert events.age.tolist() == [0, 1, 2]


def test_a_missing_feature_is_not_taken_from_one_named_like_it():
    size = np.arange(1.0, 41)
    when = pd.Series([datetime.datetime(2024, 1, 1)] * len(size), dtype=object)
    table = pd.DataFrame({"q25": size, "q2.5": size, "when": when, "final_size": size})
    model = fit_features(table)
    blank, absent = table.assign(q25=np.nan), table.drop(columns="q25")
    np.testing.assert_array_equal(model.predict(absent), model.predict(blank))


DATES = "d/m/Y m/d/Y d.m.Y m-d-Y Y/m/d b.d,Y d-b-y d/m/y m/d/y y-m-d d.m.y y.m.d"
SPELLINGS = [
    re.sub(r"\w", r"%\g<0>", date) + clock
    for date in DATES.split()
    for clock in (" %H:%M", ", %I:%M:%S %p")
]


@given(
    st.datetimes(datetime.datetime(1995, 1, 1), datetime.datetime(2030, 1, 1)),
    st.sampled_from([1, 5, 20, 70]),
    st.sampled_from([7, 24, 24 * 30, 24 * 91]),
    st.sampled_from(SPELLINGS),
    st.booleans(),
)
def test_dates_are_read_right_or_refused(first, count, hours, spelling, padded):
    first = first.replace(second=0, microsecond=0, tzinfo=datetime.UTC)
    moments = [first + datetime.timedelta(hours=hours * i) for i in range(count)]
    texts = [x.strftime(spelling) for x in moments]
    texts = texts if padded else [re.sub(r"^0|(?<=^\d\d\D)0|(?<=^\d\D)0", "", x) for x in texts]
    if spelling.startswith("%y") and not padded:
        return  # Nothing drops the zero of a year.
    try:
        found = times.parse_times(Column("time", pa.array(texts, pa.string()), str))
    except UserError as error:
        assert re.search("ambiguous|century", str(error))
        assert (count, hours) != (70, 24)  # Two months of days settle any of these.
    else:
        assert found.values.tolist() == [x.timestamp() for x in moments]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3.*day or month"),
        (["13/01/2024", "01/13/2024"], "line 3.*another order"),
        (["24-03-15"], "two-digit year"),
        (["2024-02-30"], "neither"),
        (["2024-03-15 25:00"], "neither"),
        (["2024-03-15 13:05 CST"], "names a zone"),
        (["13.03.2024", "3/5/2024"], "line 3.*day or month"),
        (["15/03/24", "16/03/24"], "line 2.*two-digit year"),
        (["15-Mar-55"], "either century"),
        (["2024-12-03", "13/03/2024"], "line 2.*swapped its day and month"),
        ([1700000000] * 4 + [1700000000000] * 4, "line 6.*another unit"),
        (["15 jui 2024"], "neither"),
        (["2024-03-15T13:05+02:00", "2024-03-15T13:05"], "line 3.*no UTC offset"),
        (["20240315", "20240316"], "looks like a date"),
        (["7", "1.234"], "line 3.*ambiguous"),
        (["1,5", "1.5"], "another decimal mark"),
        (["1,7E+12"], "lost digits"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        read_times(tmp_path, *values)


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("90", None, 90),
        ("1.1h", 1.0, 3960),
        ("2 Days", 60.0, 2880),
        ("10m", 1e-3, 600_000),
        ("3y", units.MONTH, 36),
        ("1y", units.DAY, 365.25),
    ],
)
def test_durations(text, unit, expected):
    assert units.parse_duration(text, unit) == expected


@pytest.mark.parametrize(
    ("window", "horizon", "unit", "message"),
    [
        ("1h", "", None, "time_unit"),
        ("1h", "60min", 1.0, "later than the window"),
        ("1 fortnight", "", 1.0, "Unknown unit"),
        ("-5", "", 1.0, "positive"),
        ("", "", 1.0, "--window"),
    ],
)
def test_bad_durations(window, horizon, unit, message):
    with pytest.raises(UserError, match=message):
        units.parse_span(window, horizon, unit)


def test_points_that_group_follower_counts_are_not_decimal(tmp_path):
    (file := tmp_path / "events.tsv").write_text(
        "cascade\ttime\tfollowers\na\t0\t1.200\na\t5\t35\na\t9\t12.000\n"
    )
    assert read_events(file).followers.tolist() == [1200, 35, 12000]


def test_a_table_may_have_one_column(tmp_path):
    (file := tmp_path / "items.csv").write_text("item\nx\n\ny\n")
    table = tables.read_table(epath.Path(file), tables.Wanted({"item": ["item"]}, ["item"]))
    assert table.columns["item"].values.to_pylist() == ["x", "y"]


@pytest.mark.parametrize(
    ("spellings", "seconds"),
    [
        ("ms MS millisecond milliseconds", 1e-3),
        ("us microseconds", 1e-6),
        ("ns nanoseconds", 1e-9),
        ("s sec secs seconds", 1),
        ("m min mins minutes", 60),
        ("h hrs hours", 3600),
        ("mo months", 2629800),
    ],
)
def test_every_spelling_of_a_unit(spellings, seconds):
    assert {units.parse_unit(word) for word in spellings.split()} == {seconds}
