"""YouTube's and Wikimedia's exports, and readings of a counter, against cases worked by hand."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.daily.reading import read_series

STUDIO = {
    "Chart data.csv": "Date,Content,Video title,Video publish time,Duration,Views\n"
    + "".join(
        f'2024-03-0{day},-zY8,"Kites,\npart 1","Mar 2, 2024",300,{views}\n'
        for day, views in enumerate([0, 8, 5, 0], 1)
    ),
    "Table data.csv": "Content,Video title,Views\nTotal,,13\n-zY8,Kites,13\n",
    "Totals.csv": "Date,Views\n2024-03-02,8\n",
}


def days(source, **fields):
    series = read_series(source, **fields)
    views = np.split(np.nan_to_num(series.views, nan=-1), series.offsets[1:-1])
    names = enumerate(series.items.ids.to_pylist())
    return {name: (series.day_name(i, 0), views[i].tolist()) for i, name in names}


def frame(text):
    header, *rows = (x.split(",") for x in text.split())
    return pd.DataFrame(rows, columns=header)


def test_studios_download_packed_or_not(tmp_path, command):
    (folder := tmp_path / "unpacked").mkdir()
    with zipfile.ZipFile(tmp_path / "channel.zip", "w") as archive:
        for name, text in STUDIO.items():
            archive.writestr(name, text)
            (folder / name).write_text(text)
    for source in (tmp_path / "channel.zip", folder, folder / "Chart data.csv"):
        assert days(source) == {"-zY8": ("2024-03-02", [8, 5, 0])}
    assert read_series(folder).items.attributes["duration"].tolist() == [300]
    with pytest.raises(UserError, match=r"Chart data\.csv"):
        days(folder / "Table data.csv")
    command("describe --input=channel.zip --output=videos.csv")
    written = (tmp_path / "videos.csv").read_text().split()
    assert written == ["item,first_day,days,missing_days,views", "-zY8,2024-03-02,3,0,13"]


def test_a_reports_rows_are_added_and_a_file_counts_once():
    header = "date,channel_id,video_id,country_code,views "
    first = frame(header + "20240301,c,v,US,2 20240301,c,v,DE,2 20240301,c,w,US,1 20240301,c,,US,7")
    later = frame(header + "20240303,c,v,US,3 20240303,c,v,DE,-5 20240304,c,v,US,1")
    assert days([first, later, first.copy()]) == {
        "v": ("2024-03-01", [4, 0, 0, 1]),
        "w": ("2024-03-01", [1, 0, 0, 0]),
    }


def test_wikimedias_answers(tmp_path):
    def answer(project, step="daily"):
        own = {"project": project, "article": "Kite", "granularity": step}
        views = {"2024022800": 5, "2024030100": 2}
        return json.dumps({"items": [own | {"timestamp": x, "views": y} for x, y in views.items()]})

    absent = json.dumps({"title": "Not found.", "method": "get", "detail": "No data", "uri": "/"})
    for name, text in {"a": absent, "b": answer("en") + absent + answer("de")}.items():
        (tmp_path / f"{name}.json").write_text(text)
    assert days(tmp_path) == dict.fromkeys(["en/Kite", "de/Kite"], ("2024-02-28", [5, 0, 2]))
    (tmp_path / "c.json").write_text(answer("fr", "monthly"))
    with pytest.raises(UserError, match=r"c\.json, record 1: the granularity 'monthly'"):
        days(tmp_path)


def test_absent_days_are_zero_only_on_the_users_word_and_within_the_table():
    table = frame(
        "item,day,views,start a,2024-01-03,9,2023-12-31 a,2024-01-05,4, b,2024-01-06,1,2024-01-04"
    )
    assert days(table)["b"] == ("2024-01-04", [-1, -1, 1])
    assert days(table, columns="missing_days=zero") == {
        "a": ("2023-12-31", [-1, -1, -1, 9, 0, 4]),
        "b": ("2024-01-04", [0, 0, 1]),
    }
    described = cascade_jax.describe_events(table)
    assert described.iloc[0].tolist() == ["a", "2023-12-31", 6, 4, 13]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,1,10, a,2,15, a,4,21,", ("day 1", [10, 5, 3, 3])),
        ("a,0,10, a,1,15,", ("day 0", [10, 5])),
        ("a,2024-04-01,10,2024-04-01 a,2024-04-02,15,", ("2024-04-01", [10, 5])),
        ("a,2024-04-01,10, a,2024-04-02,15,", ("2024-04-02", [5])),
        ("a,2024-04-03,900,2024-04-01 a,2024-04-04,915,", ("2024-04-01", [-1, -1, -1, 15])),
        ("a,1,10, a,2,8, a,2,8, a,3,12,", ("day 1", [10, 0, 4])),
        ("a,17.14.11,10, a,17.15.11,15,", ("2017-11-15", [5])),
    ],
)
def test_totals_by_day(rows, expected):
    assert days(frame(f"item,day,total_views,start {rows}")) == {"a": expected}


@given(
    st.lists(
        st.lists(st.tuples(st.integers(1, 60), st.integers(0, 999)), min_size=3, max_size=9),
        min_size=1,
        max_size=4,
    )
)
def test_readings_at_any_moment_are_interpolated(items):
    upload, rows, expected = pd.Timestamp("2024-04-01T09:00Z"), [], {}
    for item, steps in enumerate(items):
        hours, totals = np.cumsum([(0, 0), (20, 7), *steps], axis=0).T
        moments = upload + pd.to_timedelta(hours, "h")
        rows += [(f"v{item}", x, y, upload) for x, y in zip(moments[1:], totals[1:], strict=True)]
        midnights = np.arange(-9, hours[-1] + 1, 24)
        expected[f"v{item}"] = np.diff(np.interp(midnights, hours, totals))
    table = pd.DataFrame(rows[::-1], columns=["item", "polled", "count", "start"])
    for name, (first, views) in days(table, columns="day=polled,total_views=count").items():
        assert first == "2024-04-01"
        np.testing.assert_allclose(views, expected[name], atol=1.001)


@pytest.mark.parametrize(
    "header",
    [
        "item,date,views,content_type",
        "Video,Date,Views,Device type",
        "video,date,views,video_title",
    ],
)
def test_a_table_of_ones_own_is_not_taken_for_studios(header):
    table = pd.DataFrame([[x, "2024-01-01", 5, "tv"] for x in "ab"], columns=header.split(","))
    assert days(table) == dict.fromkeys("ab", ("2024-01-01", [5]))
