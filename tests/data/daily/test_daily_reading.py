"""Daily tables as people save them, and the windows that are cut from them."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
from daily_builders import tables
from hypothesis import strategies as st

from cascade_jax import UserError, settings
from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.reading import read_series
from cascade_jax.data.simulation import daily_simulator

LONG = "item,day,views\na,1,1200\na,2,7\nb,1,3\na,3,0\nb,2,4\n"


@pytest.fixture
def read(tmp_path):
    def read_texts(text, **fields):
        for name, content in {"daily": text, **fields}.items():
            if "\n" in str(content):
                (tmp_path / f"{name}.csv").write_text(content)
                fields[name] = tmp_path / f"{name}.csv"
        return read_series(fields.pop("daily"), **fields)

    return read_texts


def by_item(series, kind="views"):
    parts = np.split(np.nan_to_num(getattr(series, kind), nan=-1), series.offsets[1:-1])
    return dict(zip(series.items.ids.to_pylist(), (x.tolist() for x in parts), strict=True))


def split(table, **fields):
    fields = {f"data.{name}": x for name, x in ({"window": 4, "horizon": 6} | fields).items()}
    return daily_dataset.make_dataset(read_series(table), settings.read("views", fields))


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        "item,day,views\na,0,1200\na,1,7\na,2,0\nb,0,3\nb,1,4\n",
        "My export\n\n Video ID ;DAY;Views\na;1;1.200\na;2;7\n;;\na;3;0\nb;1;3\nb;2;4\n",
        'item,date,views\na,2024-02-28,"1,200"\na,2024-02-29,7\na,2024-03-01,0\n'
        "b,2023-12-31,3\nb,2024-01-01,4\n",
        "item\tday\tviews\na\t30.03.2024\t1200\na\t31.03.2024\t7\na\t01.04.2024\t0\n"
        "b\t31.03.2024\t3\nb\t01.04.2024\t4\n",
        # Local midnights, across a change of the clocks.
        "item,day,views\na,2024-03-30T00:00:00+00:00,1200\na,2024-03-31T00:00:00+00:00,7\n"
        "a,2024-04-01T00:00:00+01:00,0\nb,2024-03-31T00:00:00+00:00,3\n"
        "b,2024-04-01T00:00:00+01:00,4\n",
        "item,day,views\na,2024-03-30 00:00:00+00,1200\na,2024-03-31 00:00:00+00,7\n"
        "a,2024-04-01 00:00:00+01,0\nb,2024-04-01 00:00 BST,3\nb,2024-04-02 00:00 BST,4\n",
        "item,day,views\na,20240228,1200\na,20240229,7\na,20240301,0\nb,20231231,3\nb,20240101,4\n",
        "item,day,views %,Views\na,1,9,1200\na,2,9,7\nb,1,9,3\na,3,9,0\nb,2,9,4\n",
        "item,X2024.01.01,X2024.01.02,X2024.01.03\na,1200,7,0\nb,NA,3,4\n",
        "item;28. Feb 24;29. Feb 24;01. Mär 24;Gesamt\na;1.200;7;0;1.207\nb;;3;4;7\n",
        LONG.replace(",", "\t").replace("1200", "1.200"),
        "item,d1,d2,d3\na,1.200,7,0\nb,3,4,\n",
        "item,d1,d2,d3\na,1200.000,7.000,0.000\nb,3.000,4.000,\n",
        "item,date,views,d1,d2,d3\na,2024-01-01,1207,1200,7,0\nb,2024-01-05,7,3,4,\n",
        "video_id,d1,d2,d3\na,1200,7,0\nb,3,4,\n",
        "Views by day\nitem;Day 2;Day 1;Day 3\na;7;1 200;0\nb;4;3;NA\n",
        "item,2024-01-01,2024-01-02,2024-01-03\na,1200,7,0\nb,,3,4\n",
    ],
)
def test_layouts_give_the_same_series(read, text):
    assert by_item(read(text)) == {"a": [1200, 7, 0], "b": [3, 4]}


@hypothesis.given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.integers(1, 9)), st.integers(0, 99), min_size=1
    )
)
def test_any_rows_land_on_their_days_and_no_gap_is_filled(cells):
    table = pd.DataFrame([(*key, x) for key, x in cells.items()], columns=["item", "day", "views"])
    last = table.groupby("item", sort=False).day.max()
    expected = {x: [cells.get((x, day + 1), -1) for day in range(n)] for x, n in last.items()}
    assert by_item(read_series(table)) == expected


@hypothesis.given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40)), max_size=20),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1, max_size=4),
    st.integers(0, 12),
)
def test_tweets_are_cut_as_a_loop_cuts_them(tweets, asked, days):
    row, quarters = np.array(tweets, int).reshape(-1, 2).T
    found = Tweets.of(3, row, quarters / 4, np.ones(len(row))).take(*np.array(asked).T, days)
    for times, (item, first) in zip(np.split(found.time, found.offsets[1:-1]), asked, strict=True):
        own = [x / 4 - first for owner, x in tweets if owner == item]
        assert times.tolist() == sorted(x for x in own if 0 <= x < days)


def test_gaps_and_repeats_are_reported(read, caplog):
    series = read("item,day,views,shares\na,1,5,1\na,1,5,1\na,4,2,\nb,2,1,1\n")
    assert by_item(series) == {"a": [5, -1, -1, 2], "b": [-1, 1]}
    assert "Repeated days with the same counts, each counted once: 1" in caplog.text
    assert "Missing days: 3, in 'a', 'b' (the first is day 2)" in caplog.text
    assert "blank shares: 1" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("item,d1,d2,Age 18-24,Views 1-30\na,5,4,1,9\n", {"a": [5, 4]}),
        ("video,1,2\nmy video,101,52\nb,3,4\n", {"my video": [101, 52], "b": [3, 4]}),
        ("item,day,views\na,1,4\nTotal,1,5\nb,1,3\n", {"a": [4], "Total": [5], "b": [3]}),
        ("item,day,views\nGesamtschule,1,5\nb,1,3\n", {"Gesamtschule": [5], "b": [3]}),
    ],
)
def test_lookalikes_of_days_headers_and_totals_are_not_taken_for_them(read, text, expected):
    assert by_item(read(text)) == expected


@pytest.mark.parametrize(
    "text",
    ["item,day,views\na,01/02/2024,5\na,03/02/2024,7\n", "item,01/02/2024,03/02/2024\na,5,7\n"],
)
def test_the_order_of_dates_can_be_named(read, text):
    with pytest.raises(UserError, match="date_order=day_first or date_order=month_first"):
        read(text)
    assert by_item(read(text, columns="date_order=day_first")) == {"a": [5, -1, 7]}


def test_a_blank_first_date_is_a_gap_and_not_a_later_start(read):
    assert by_item(read("item,day,views\na,2024-01-01,\na,2024-01-02,4\n")) == {"a": [-1, 4]}


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (LONG + "a,2,8\n", {}, r"line 7: the day '2' is repeated with other views.*line 3"),
        (LONG + "a,4,-1\n", {}, "line 7: the views '-1' is negative"),
        (LONG + "a,4,many\n", {}, "line 7: the views 'many' is not a number"),
        ("item,day,views\na,1,1.200\na,2,7.000\n", {}, "line 2: the views '1.200' is ambiguous"),
        (LONG + "a,4.5,1\n", {}, "line 7: the day '4.5' is no day"),
        (LONG + "a,20240105,1\n", {}, "YYYY-MM-DD"),
        (LONG + "Total,,1214\n", {}, "row of totals"),
        (LONG + "Total,1,1203\nTotal,2,11\n", {}, "line 7.*row of totals"),
        ("item,d1,Day 1,d2\na,1,2,3\n", {}, "two columns of views for day 1"),
        ("item,d1,d2\na,1,x\n", {}, "line 2, day 2: the count 'x'"),
        ("item,day,views\na,01/02/2024,1\na,02/02/2024,1\n", {}, "ambiguous"),
        ("item,day,views\na,1024-01-01,1\na,2024-01-02,1\n", {}, "line 3.*20,000 days after"),
        ("item,day,plays\na,1,1\n", {}, "no column 'views'"),
        ("item,d1,d2\na,1,2\nb,1\n", {}, "line 3: 'b,1' has 2 fields"),
        (LONG, {"columns": "views=plays"}, "no column 'plays'"),
        (LONG, {"columns": "channel=owner"}, "channel in a column 'owner'"),
        ("item,day,views,channel\na,1,1,x\na,2,1,y\n", {}, "line 3: the channel 'y' differs"),
        (LONG, {"tweets": "item,time\na,2024-01-01T10:00:00Z\n"}, "days are numbered"),
        (LONG, {"tweets": "item,time\na,90000\n"}, "--time_unit"),
        (LONG, {"tweets": "item,time\na,0.5\na,2\na,30\n"}, "--time_unit"),  # Hours.
        (LONG, {"tweets": "item,age_hours\na,2\n", "columns": "time=age_hours"}, "--time_unit"),
        (LONG, {"tweets": "item,time\nz,1\n"}, "names none"),
    ],
)
def test_bad_input_is_named(read, text, fields, message):
    with pytest.raises(UserError, match=message):
        read(text, **fields)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (("1.5", "0.25"), ""),
        (("36", "6"), "hours"),
        (("2024-01-02T12:00:00Z", "2024-01-01 07:00+01:00"), ""),
        (("1704196800", "1704088800"), "s"),
    ],
)
def test_tweets_count_from_the_first_days_midnight(read, times, unit):
    series = read(
        LONG,
        items="item,channel,start\na,x,2024-01-01T05:00:00Z\nb,,2024-02-01\nc,y,2024-02-01\n",
        tweets="item,time,followers\na,{},10\na,{},20\n".format(*times),
        time_unit=unit,
    )
    assert series.items.channel.to_pylist() == ["x", ""]
    assert series.tweets.sizes.tolist() == [2, 0]
    assert (series.tweets.time.tolist(), series.tweets.followers.tolist()) == (
        [0.25, 1.5],
        [20, 10],
    )


def test_the_upload_date_places_a_partial_export(read):
    series = read(
        "item,day,views,start\nold,2024-01-04,9,2024-01-01\nnew,2024-01-03,0,2024-01-04\n"
        "new,2024-01-04,8,2024-01-04\n"
    )
    assert by_item(series) == {"old": [-1, -1, -1, 9], "new": [8]}


def test_a_folder_holds_views_and_shares_apart(tmp_path):
    (tmp_path / "views.csv").write_text("item,d1,d2\n-a,5,6\n007,7,8\n")
    (tmp_path / "shares.csv").write_text("item,d1,d2\n007,3,4\n-a,1,2\n")
    assert by_item(read_series(tmp_path), "shares") == {"-a": [1, 2], "007": [3, 4]}


def test_the_simulators_export_reads_back():
    daily, tweets = tables()
    found = read_series(daily, tweets=tweets)
    made = daily_simulator.simulate(items=60, channels=6, days=21)
    assert by_item(found, "shares") == by_item(made, "shares")
    np.testing.assert_array_equal(found.first_date, made.first_date)
    np.testing.assert_allclose(found.tweets.time, made.tweets.time, atol=1e-9)


def test_items_are_split_whole_and_by_upload():
    daily = tables()[0]
    dataset = split(daily.sample(frac=1, random_state=0))
    assert dataset.fingerprint == split(daily).fingerprint
    parts = [x.items for x in (dataset.train, dataset.validation, dataset.test)]
    assert parts[0].uploaded.max() < parts[1].uploaded.min()
    assert parts[1].uploaded.max() < parts[2].uploaded.min()
    assert set(dataset.windows.skipped) == set(range(0, 16, 2))
    embargoed = split(daily, split="embargo")
    ends = embargoed.both.items.uploaded / 86400 + embargoed.both.skipped + 6
    assert ends.max() <= embargoed.test.items.uploaded.min() / 86400 + 4


def test_a_window_with_a_gap_is_left_out():
    days = [day for day in range(1, 15) if day != 3]
    dataset = split(pd.DataFrame({"item": "a", "day": days, "views": days}))
    assert dataset.windows.views[:, 0].tolist() == [5, 7, 9]
    assert (dataset.train.growth.tolist(), dataset.test.growth.tolist()) == ([19], [27])


def test_the_folds_test_every_item_once():
    daily = tables()[0]
    tested = [set(split(daily, fold=fold).test.items.ids.to_pylist()) for fold in range(5)]
    assert sorted(x for fold in tested for x in fold) == sorted(daily.item.unique())


@pytest.mark.parametrize("name", ["views", "shares"])
def test_running_totals_are_refused_even_after_a_correction(name):
    daily = tables()[0].copy()
    daily[name] = daily.groupby("item")[name].cumsum()
    daily.loc[5, name] = 0
    with pytest.raises(UserError, match=f"The {name} of .* rise .* running totals"):
        read_series(daily)
    for header in (name, "plays"):
        vouched = read_series(
            daily.rename(columns={name: header}), columns=f"daily_{name}={header}"
        )
        assert getattr(vouched, name).tolist() == daily[name].tolist()


def test_the_exports_of_youtube_studio(read):
    series = read(
        'Date,Content,Video title,Views\n2024-03-04,-a,"Hi, all",0\n2024-03-05,-a,"Hi, all",9\n',
        items='Content,Video publish time,Views\nTotal,,9\n-a,"Mar 5, 2024",9\n'
        "Showing top 500 results\n",
    )
    assert by_item(series) == {"-a": [9]}


def test_days_as_pandas_holds_them(tmp_path):
    days = pd.date_range("2024-03-30", periods=3)
    for day in (days.to_period("D"), days.tz_localize("Europe/Berlin"), days.date):
        table = pd.DataFrame({"item": "a", "day": day, "views": [5, 6, 7]})
        table.to_parquet(tmp_path / "daily.parquet")
        wide = table.pivot(index="item", columns="day")
        summed = table.groupby(["item", "day"]).views.sum()
        for source in (table, tmp_path / "daily.parquet", wide, summed):
            series = read_series(source)
            assert (series.day_name(0, 0), by_item(series)) == ("2024-03-30", {"a": [5, 6, 7]})
    assert by_item(read_series(table.assign(day=days - days[0]))) == {"a": [5, 6, 7]}
