"""Reading a partition at a time gives what reading at once does."""

import dataclasses
import json
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scale_builders import lake, partitions

from cascade_jax import UserError
from cascade_jax.data.events import attributes, recording
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import arrow, separated, streams

TABLE = simulator.to_table(simulator.simulate(cascades=60, users=300))


def divided(source, count=4, **fields):
    with partitions(count):
        events = read_events(source, engine=Engine(), **fields)
    assert isinstance(events, Partitioned)
    return events.take(np.arange(len(events)))


def contents(events):
    def plain(x):
        if isinstance(x, dict):
            return {name: plain(y) for name, y in x.items()}
        return str(x.tolist()) if isinstance(x, np.ndarray | pa.Array) else x

    return {x.name: plain(getattr(events, x.name)) for x in dataclasses.fields(events)}


def assert_alike(source, count=4, **fields):
    whole = read_events(source, **fields)
    assert contents(divided(source, count, **fields)) == contents(whole)
    return whole


rows = st.tuples(
    st.sampled_from("abcdef"),
    st.sampled_from(["u", "v", "w", "unknown", "[deleted]", ""]),
    st.sampled_from(["u", "unknown", "", ""]),
    st.integers(0, 4),
)


@settings(max_examples=25)
@given(
    st.lists(rows, min_size=1, max_size=20), st.integers(1, 5), st.sampled_from(["users", "paths"])
)
def test_any_rows_count_alike_in_any_number_of_partitions(rows, count, counting):
    table = pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"])
    try:
        whole = read_events(table, counting=counting)
    except UserError:
        return
    assert contents(divided(table, count, counting=counting)) == contents(whole)


def test_what_one_partition_shows_holds_for_all():
    """`unknown` acts twice in one cascade alone, and only another has any link."""
    rows = [
        (f"c{x}", user, "", x + age) for x in range(9) for age, user in enumerate(["a", "unknown"])
    ]
    rows += [("c0", "unknown", "", 5), ("c7", "b", "a", 12)]
    events = assert_alike(pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"]))
    assert events.users.to_pylist() == ["a", "b"]
    assert events.linked


def test_an_export_that_cut_cascades_off_begins_at_one_moment_for_all(tmp_path):
    start = TABLE.groupby("cascade").time.min().rename("start").reset_index()
    later = TABLE[(TABLE.time > start.start.quantile(0.3)) & TABLE.parent.notna()]
    earlier = TABLE.drop_duplicates("cascade", keep="last")[:15].assign(time=later.time.max())
    events = assert_alike(lake(pd.concat([later, earlier]), tmp_path / "lake"), items=start)
    assert 0 < np.isnan(events.start).sum() < len(events)


def test_the_end_is_found_among_all_rows_though_few_are_kept(monkeypatch):
    monkeypatch.setattr(recording, "_MOMENTS", 100)
    late = TABLE[-3:].assign(user=["x", "y", "z"], time=TABLE.time.max() + 10**8)
    events = assert_alike(pd.concat([TABLE, late]), time_unit="s")
    assert set(events.start + events.followed) == {TABLE.time.max()}


def test_totals_and_attributes(tmp_path):
    totals = TABLE.assign(total=TABLE.groupby("cascade").cumcount())[["cascade", "time", "total"]]
    items = TABLE.groupby("cascade").time.min().rename("start").reset_index()
    items = items.assign(code=["7"] * 55 + list("abcde"), length=range(60))
    request = attributes.Request.parse("code,length")
    events = assert_alike(totals, items=items, request=request, time_unit="s", end="2h")
    assert events.attributes["code"].to_pylist() == items.code.tolist()  # Few partitions have text.


def test_a_platforms_export_and_its_messages(tmp_path, caplog):
    posts = [
        {"id": f"s{x}", "title": "", "subreddit": f"r{x % 2}", "created_utc": 17e8 + x}
        for x in range(8)
    ]
    comments = [
        {
            "id": f"c{x}",
            "link_id": f"t3_s{x % 9}",
            "author": f"u{x % 5}",
            "created_utc": 17e8 + 9 + x,
        }
        for x in range(60)
    ]
    files = [tmp_path / "RS.jsonl", tmp_path / "RC.jsonl"]
    for path, records in zip(files, ([*posts, {"id": 1}], comments + comments[:7]), strict=True):
        path.write_text("\n".join(map(json.dumps, records)))
    with caplog.at_level(logging.INFO, "cascade_jax"):
        assert_alike(files)
    said = caplog.messages
    assert sorted(said[: len(said) // 2]) == sorted(said[len(said) // 2 :])
    assert "Rows left out as repeating a post: 7." in said


def test_a_bad_value_is_named_with_its_file_and_line(tmp_path):
    folder = lake(TABLE, tmp_path / "lake")
    lines = (folder / "2.csv").read_text().splitlines()
    lines[40] = "c,u,,soon,1"
    (folder / "2.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"2\.csv, line 41: the time 'soon'"):
        divided(folder)


def test_a_counter_is_not_taken_for_events():
    table = pd.DataFrame({"cascade": "c", "parent": "", "time": [1, 2, 3], "likes": [5, 20, 90]})
    with pytest.raises(UserError, match="readings of a counter"):
        divided(table)


def test_rows_that_do_not_name_their_cascade_are_read_at_once():
    table = pd.DataFrame({"post": [1, 2, 3], "parent_post": [None, 1, 2], "time": [5, 6, 7]})
    with partitions(2):
        assert read_events(table, engine=Engine()).parent.tolist() == [-1, 0, 1]


@settings(max_examples=20)
@given(st.lists(st.text('a"\n', max_size=6), min_size=1, max_size=30))
def test_chunks_of_a_file_end_between_rows(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("chunks") / "events.csv"
    table = pd.DataFrame({"cascade": "c", "text": texts, "time": range(1, len(texts) + 1)})
    path.write_text(table.to_csv(index=False).replace("\n", '\nc,5" disk,0\n', 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "HEAD_BYTES", 40)
        patch.setattr(separated, "CHUNK_BYTES", 1)
        assert read_events(path).age.tolist() == list(range(len(texts) + 1))


def test_hashes_tell_texts_apart_and_spread_evenly():
    texts = ["", "\0", "a" * 8, "a" * 9, *(f"at://did:plc:{x:09}/post" for x in range(20_000))]
    found = arrow.hashes(pa.array(texts))
    assert len(set(found)) == len(texts)
    assert arrow.hashes(pa.array(texts[::-1])[:-1]).tolist() == found[:0:-1].tolist()
    assert np.bincount((found >> 32).astype(int) % 10).std() < 100  # By chance, about 42.
