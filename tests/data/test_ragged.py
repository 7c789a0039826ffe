"""The ragged container against plain lists, and named columns on their way to a model."""

import dataclasses
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.daily.windows import Windows, cut
from cascade_jax.data.events import Cascades, Events, counting, observe
from cascade_jax.data.ragged import Ragged, offsets_of
from cascade_jax.data.simulation import daily_simulator, simulator
from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.rpp.streams import Streams

LISTS = st.lists(st.lists(st.integers(-99, 99), max_size=5), max_size=6)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lists(Ragged):
    PER_ROW = ("number",)
    PER_ENTRY = ("value", "absent")

    number: np.ndarray
    value: np.ndarray
    absent: np.ndarray | None = None


def pack(lists):
    value = np.array([x for own in lists for x in own], np.int64)
    return Lists(
        offsets=offsets_of(np.array([len(own) for own in lists], np.int64)),
        number=np.arange(len(lists)),
        value=value,
        columns={"text": pa.array(value).cast(pa.string()), "pair": np.stack([value, -value], 1)},
        attributes={"name": pa.array([f"row {i}" for i in range(len(lists))], pa.string())},
    )


def unpack(ragged, values):
    return [list(values[low:high]) for low, high in itertools.pairwise(ragged.offsets)]


@given(LISTS)
def test_sizes_rows_and_positions(lists):
    ragged = pack(lists)
    assert len(ragged) == len(lists)
    assert ragged.sizes.tolist() == [len(own) for own in lists]
    assert ragged.row.tolist() == [i for i, own in enumerate(lists) for _ in own]
    assert ragged.position.tolist() == [j for own in lists for j in range(len(own))]


@given(LISTS, st.booleans(), st.data())
def test_take_is_indexing_and_slicing(lists, to_the_end, data):
    rows = data.draw(st.lists(st.sampled_from(range(len(lists))), max_size=8)) if lists else []
    skip, expected = [], []
    for row in rows:
        low, high = sorted(data.draw(st.integers(0, len(lists[row]))) for _ in range(2))
        skip.append(low)
        expected.append(lists[row][low:] if to_the_end else lists[row][low:high])
    sizes = None if to_the_end else np.array([len(x) for x in expected], int)
    taken = pack(lists).take(rows, sizes, np.array(skip, int))
    assert unpack(taken, taken.value) == expected
    assert unpack(taken, -taken.columns["pair"][:, 1]) == expected
    assert unpack(taken, [int(x) for x in taken.columns["text"].to_pylist()]) == expected
    assert taken.number.tolist() == rows
    assert taken.attributes["name"].to_pylist() == [f"row {i}" for i in rows]
    assert taken.absent is None


@given(
    st.lists(st.lists(st.integers(0, 40), max_size=6), min_size=1, max_size=4),
    st.integers(0, 11),
    st.integers(0, 11),
)
def test_tweets_are_taken_by_time(quarters, first, days):
    row = np.array([i for i, own in enumerate(quarters) for _ in own], int)
    time = np.array([x / 4 for own in quarters for x in own])
    tweets = Tweets.of(len(quarters), row, time, np.ones(len(row)), columns={"written": time})
    rows = np.arange(len(quarters))[::-1]
    taken = tweets.take(rows, first, days)
    expected = [sorted(x / 4 for x in quarters[i] if first <= x / 4 < first + days) for i in rows]
    assert unpack(taken, taken.time + first) == expected
    assert unpack(taken, taken.columns["written"]) == expected


@pytest.mark.parametrize("field", ["columns", "attributes"])
def test_a_column_of_the_wrong_length_is_refused(field):
    with pytest.raises(ValueError, match="'extra' has 5 values"):
        dataclasses.replace(pack([[1], [2, 3]]), **{field: {"extra": np.zeros(5)}})


@pytest.mark.parametrize(
    "kind", [Events, Cascades, Tweets, Items, Series, Windows, Streams, Histories]
)
def test_every_array_is_declared_per_row_or_per_entry(kind):
    arrays = {x.name for x in dataclasses.fields(kind) if "rray" in str(x.type)}
    assert arrays - {"offsets", "users"} <= {*kind.PER_ROW, *getattr(kind, "PER_ENTRY", ())}


def test_named_columns_pass_the_counting_rules():
    rows = counting.Rows(
        ids=pa.array(["c"]),
        users=pa.array(["ann", "bo"]),
        cascade=np.zeros(4, int),
        user=np.array([1, 1, 0, 1]),
        time=np.array([9.0, 5, 0, 5]),
        is_root=np.array([False, False, True, False]),
        link_row=np.array([0, 1, 3]),
        link_user=np.zeros(3, int),
        columns={"likes": np.array([90.0, 2, np.nan, 3])},
        attributes={"site": pa.array(["a.org"])},
    )
    events, _ = counting.count_events(rows)
    np.testing.assert_array_equal(events.columns["likes"], [np.nan, 3])
    assert events.attributes["site"].to_pylist() == ["a.org"]


def test_named_columns_reach_what_a_model_sees_of_cascades():
    events = simulator.simulate(cascades=20)
    events = dataclasses.replace(events, columns={"a": events.age}, attributes={"id": events.ids})
    seen = observe(events, 600, 3600, np.array([7, 2, 7])).take(np.array([1, 2]))
    end = seen.window
    for part in (seen.events, Streams.of(seen.events, end), Histories.of(seen.events, end, None)):
        np.testing.assert_array_equal(part.columns["a"], seen.events.age)
        assert part.attributes["id"].to_pylist() == ["02", "07"]


def test_attributes_reach_the_windows_of_a_series():
    series = daily_simulator.simulate(items=4, days=10)
    series = dataclasses.replace(
        series,
        items=dataclasses.replace(series.items, attributes={"id": series.items.ids}),
        columns={"copy": series.views},
        attributes={"number": np.arange(4)},
    )
    short = series.take(np.array([3, 1]), np.array([8, 6]), 2)
    np.testing.assert_array_equal(short.columns["copy"], short.views)
    np.testing.assert_array_equal(short.first_date, series.first_date[[3, 1]] + 2)
    np.testing.assert_array_equal(short.tweets.by_day(6), series.tweets.by_day(8)[[3, 1], 2:])
    windows = cut(short, np.array([1, 0, 1]), np.array([0, 0, 1]), 2, 4).take(np.array([1, 2]))
    assert windows.items.attributes["number"].tolist() == [3, 1]
    assert windows.items.attributes["id"] == windows.ids
