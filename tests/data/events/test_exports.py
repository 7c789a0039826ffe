"""Exports that could be misread without a word: each gives the right counts, or is refused."""

import io

import numpy as np
import pandas as pd
import pytest
from builders import listed
from forecast_builders import NOW, assert_same, export, fitted, today
from hypothesis import given
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.events.reading import read_events

UNIX = 1_700_000_000


def frame(text):
    return pd.read_csv(io.StringIO("\n".join(text.split())), dtype=str, keep_default_na=False)


def described(table, window="1h", horizon="24h", **fields):
    return cascade_jax.describe_events(table, window, horizon, **fields).set_index("cascade")


def counts(table, **fields):
    return {x.Index: (x.observed, x.growth) for x in described(table, **fields).itertuples()}


def dated(table):
    return table.assign(time=pd.to_datetime(table.time, utc=True))


@given(st.lists(st.integers(1, 7200), min_size=1, max_size=12), st.booleans(), st.booleans())
def test_a_stated_start_is_the_root_however_times_are_written(ages, as_dates, apart):
    time, start = UNIX + np.array(ages), np.full(len(ages), UNIX)
    if as_dates:
        time, start = (pd.to_datetime(x, unit="s", utc=True) for x in (time, start))
    table = pd.DataFrame({"cascade": "c", "time": time, "start": start})
    items = table[["cascade", "start"]][:1] if apart else None
    events = read_events(table.drop(columns=["start"] * apart), items=items, time_unit="s")
    assert (events.age.tolist(), events.start.tolist()) == ([0, *sorted(ages)], [UNIX])


def test_a_row_at_the_start_is_the_root_and_ages_still_count_from_it():
    rows = f"cascade,user,time,start a,ann,{UNIX},{UNIX} a,bo,{UNIX + 5},{UNIX}"
    assert listed(read_events(frame(rows), time_unit="s"))["a"] == [
        ("ann", 0, None),
        ("bo", 5, "ann"),
    ]
    ages = read_events(frame(f"cascade,time,start a,60,{UNIX} a,4000,{UNIX}"), time_unit="s")
    assert (ages.age.tolist(), ages.start.tolist()) == ([0, 60, 4000], [UNIX])


def test_citations_count_from_the_cited_papers_date():
    table = frame("cited,citing,date p,q,2001-06-01 p,r,2002-02-01 p,s,2004-01-01 q,s,2004-01-01")
    items = frame("cited,start p,2000-01-01 q,2001-06-01")
    names = "cascade=cited,user=citing,time=date"
    found = counts(table, window="2y", horizon="5y", items=items, columns=names)
    assert found == {"p": (2, 2), "q": (1, 1)}


@pytest.fixture(scope="module")
def with_starts():
    table = dated(export(0))
    return table.assign(start=table.groupby("cascade").time.transform("min"))


def test_a_start_without_its_last_digits_adds_no_root(with_starts):
    table = with_starts.drop(columns="parent")
    expected = counts(table.drop(columns="start"), columns="roots=first")
    assert counts(table.assign(start=table.start.dt.floor("min"))) == expected
    assert counts(table.assign(time=table.time + pd.Timedelta("300ms"))) == expected
    by_day = table.assign(start=table.start.dt.date)
    with pytest.raises(UserError, match="`start` gives only the day"):
        counts(by_day)
    assert counts(by_day, columns="roots=first") == expected
    absent = described(by_day, "2d", "4d", columns="roots=absent")
    assert absent.observed.sum() == len(table) + len(absent)


def test_direct_reposts_with_a_blank_parent_are_no_roots(with_starts):
    root = with_starts.groupby("cascade").user.transform("first")
    reposts = with_starts.assign(parent=with_starts.parent.mask(with_starts.parent == root))
    reposts = reposts[(with_starts.user != root)]
    reposts = reposts[reposts.groupby("cascade").time.transform("min") > reposts.start]
    found, expected = counts(reposts), counts(with_starts)
    assert len(found) > 150 and found.items() <= expected.items()


@pytest.mark.parametrize("root_rows", [True, False])
def test_a_start_before_the_export_began_is_no_whole_cascade(root_rows):
    table = dated(export(3, cascades=2000))
    table["start"] = table.groupby("cascade").time.transform("min")
    table = table[(table.time > table.start) | root_rows].drop(columns="parent")
    assert "no_root" not in set(described(table).status)
    table = table[table.time >= table.time.max() - pd.Timedelta("7D")]
    lost = described(table).query("status == 'no_root'").index
    assert len(lost) > 20 and set(lost) == set(table.cascade[table.start < table.time.min()])


@pytest.mark.parametrize("wrong", ["one root", "five cascades", "seven rows years ahead"])
def test_wrong_clocks_close_no_cascade(wrong):
    table = dated(export(1, last=48 * 3600, cascades=1500))
    if wrong == "one root":
        extra = table[:1].assign(cascade="new", time=table.time.max() + pd.Timedelta("84h"))
    elif wrong == "five cascades":
        extra = table[table.cascade.isin(table.cascade.unique()[-5:])]
        extra = extra.assign(cascade="new" + extra.cascade, time=extra.time + pd.Timedelta("84h"))
    else:
        extra = table[table.parent.notna()][:7].assign(
            user="late", time=pd.Timestamp("2134", tz="UTC")
        )
    clean, found = described(table).status, described(pd.concat([table, extra])).status
    assert (clean == "open").sum() > 30
    assert found[clean.index].equals(clean)


def test_a_row_after_today_is_no_end_even_in_a_small_file():
    rows = "cascade,time a,2023-01-01T00:00Z b,2023-01-03T00:00Z b,2023-01-03T02:00Z"
    found = described(frame(f"{rows} a,2190-01-01T00:00Z a,2190-01-02T00:00Z"))
    assert found.status.to_dict() == {"a": "complete", "b": "open"}


@pytest.fixture(scope="module")
def cut_export():
    """The last week of an export without parents, and the cascades that began before it."""
    table = dated(export(3, cascades=2000))[["cascade", "user", "time"]]
    cut = table.time.max() - pd.Timedelta("7D")
    return table[table.time >= cut], set(table.cascade[table.time < cut])


def test_fragments_are_not_taken_for_new_cascades(cut_export):
    table, earlier = cut_export
    status = described(table).status
    is_fragment = status.index.isin(earlier)
    kept = (status != "no_root").to_numpy()
    assert is_fragment.mean() > 0.04 and is_fragment[kept].mean() < 0.005
    assert kept[~is_fragment].mean() > 0.8
    forecast = fitted("trees").predict(table).set_index("cascade")
    assert forecast.growth[status.index[~kept]].isna().all()
    assert "no_root" not in set(described(table, columns="roots=first").status)


def test_an_export_of_whole_cascades_loses_none(cut_export):
    table, earlier = cut_export
    assert "no_root" not in set(described(table[~table.cascade.isin(earlier)]).status)


def test_an_export_of_little_but_fragments_is_refused(cut_export):
    table = cut_export[0]
    with pytest.raises(UserError, match=r"began earlier.*roots=first"):
        described(table[table.time < table.time.min() + pd.Timedelta("6h")])


def test_readings_of_a_counter_are_not_reposts():
    table = frame("cascade,time,likes a,100,0 a,700,40 a,1300,95 a,1900,95 b,200,3 b,800,9")
    with pytest.raises(UserError, match="readings of a counter, since 'likes'"):
        read_events(table)
    assert read_events(table.rename(columns={"likes": "comment_id"})).sizes.tolist() == [4, 2]
    assert read_events(table.assign(user=list("xyxyxy"))).sizes.tolist() == [2, 2]
    assert read_events(table.assign(likes=[5, 0, 7, 1, 2, 0])).sizes.tolist() == [4, 2]


@pytest.mark.parametrize("nobody", ["[deleted]", "[removed]", "null", "", "Deleted_User", "-1"])
def test_a_placeholder_is_someone_new_each_time(nobody):
    table = frame(f"cascade,user,time a,ann,1 a,{nobody},2 a,{nobody},3 a,ann,4 a,{nobody},5")
    assert [x[:2] for x in listed(read_events(table))["a"]] == [
        ("ann", 0),
        ("", 1),
        ("", 2),
        ("", 4),
    ]


@st.composite
def threads(draw):
    """Posts in order of time, each a root or a reply to an earlier one, with the thread's top."""
    rows = []
    for post in range(draw(st.integers(1, 15))):
        parent = draw(st.integers(-1, post - 1))
        top = rows[parent][0] if parent >= 0 else f"p{post}"
        rows.append((top, f"p{post}", f"p{parent}" * (parent >= 0), f"u{post}", post + 1))
    return pd.DataFrame(rows, columns=["cascade", "post", "parent_post", "user", "time"])


@given(threads(), st.randoms(), st.sampled_from(["repeats", "no cascade", "prefix", "as parent"]))
def test_links_between_posts_give_the_tree(table, chance, change):
    expected = {
        top: [
            (x.user, x.time - own.time.min(), x.parent_post.replace("p", "u") or None)
            for x in own.itertuples()
        ]
        for top, own in table.groupby("cascade")
    }
    table = {
        "repeats": pd.concat([table, table[: chance.randint(1, len(table))]]),
        "no cascade": table.drop(columns="cascade"),
        "prefix": table.assign(parent_post=table.parent_post.str.replace("p", "t1_p")),
        "as parent": table.rename(columns={"parent_post": "parent"}),
    }[change]
    found = listed(read_events(table.sample(frac=1, random_state=chance.randrange(100))))
    assert found == expected


def test_a_post_counts_once_without_a_user():
    table = frame("cascade,post,time a,1,10 a,2,20 a,3,20 a,2,20 a,4,30 a,1,10")
    assert read_events(table).age.tolist() == [0, 10, 10, 20]
    assert read_events(table.replace({"post": {"2": "NA"}})).age.tolist() == [0, 10, 10, 10, 20]


def test_a_chain_without_its_top_has_no_root():
    found = described(frame("post,parent_post,time 1,,5 2,1,6 8,7,7 9,8,8"), "2", "9")
    assert found.status["7"] == "no_root" and found.observed["1"] == 2


def test_parents_that_are_posts_never_make_a_star():
    table = frame("cascade,id,user,parent,time t,1,a,,1 t,2,b,1,2 t,3,c,2,3 t,4,d,3,4")
    with pytest.raises(UserError, match="post=NAME,parent_post=NAME"):
        read_events(table)
    for names in ("post=id", "post=id,parent_post=parent"):
        assert read_events(table, columns=names).parent.tolist() == [-1, 0, 1, 2]


def test_dates_alone_cannot_fill_a_window_of_an_hour():
    old, new = (x.assign(time=dated(x).time.dt.date) for x in (export(0), today()))
    with pytest.raises(UserError, match="no time of day"):
        cascade_jax.fit(old, "1h", "24h", model="constant")
    with pytest.raises(UserError, match="no time of day"):
        fitted("trees").predict(new)
    assert described(old, "2d", "4d").observed.sum() == len(old)


def test_nor_can_dates_under_another_spelling():
    table = dated(export(0))
    latest = table.cascade.isin(table.cascade.unique()[-10:])
    mostly = table.assign(time=table.time.dt.floor("D").mask(latest, table.time))
    with pytest.raises(UserError, match="no time of day"):
        cascade_jax.fit(mostly, "1h", "24h", model="constant")
    noon = dated(today()).time.dt.floor("D") + pd.Timedelta("12h")
    with pytest.raises(UserError, match="no time of day"):
        fitted("trees").predict(today().assign(time=noon))


def test_a_moment_is_on_the_clock_of_the_file():
    table, local = dated(today()), NOW.tz_convert("+09:00")
    table["time"] = table.time.dt.tz_convert("+09:00").map(pd.Timestamp.isoformat)
    model = fitted("trees")
    assert_same(model.predict(table, now=local.isoformat()), model.predict(today(), now=NOW))
    with pytest.raises(UserError, match="has no UTC offset, but the data's times do"):
        model.predict(table, now=local.tz_localize(None).isoformat())


def test_seconds_are_not_read_as_the_milliseconds_of_training():
    old, new = (
        x.assign(time=dated(x).time.dt.as_unit("s").astype(int)) for x in (export(0), today())
    )
    old["time"] *= 1000
    model = cascade_jax.fit(old, "1h", "24h", model="constant", time_unit="ms")
    with pytest.raises(UserError, match="were in milliseconds, and these seem not"):
        model.predict(new)
    assert_same(model.predict(new, time_unit="s"), model.predict(today()))
    unnamed = cascade_jax.fit(old, 3_600_000, 86_400_000, model="constant")
    with pytest.raises(UserError, match="Unix milliseconds, and these seconds"):
        unnamed.predict(new)


def test_a_blank_parent_column_is_none():
    model = fitted("forecaster")
    assert_same(
        model.predict(today().assign(parent=None)), model.predict(today().drop(columns="parent"))
    )
