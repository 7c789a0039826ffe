"""Named protocols, path counting and the global graph, against plain Python."""

import datetime
import random

import numpy as np
import pandas as pd
import pytest
from builders import listed
from hypothesis import given
from hypothesis import strategies as st
from test_counting import NAMES, TABLES, assert_prefixes_are_trees
from test_counting import read as read_rows

import cascade_jax
from cascade_jax import settings
from cascade_jax.data import named, parts
from cascade_jax.data.dataset import load_dataset
from cascade_jax.data.events import global_graph, publication
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.simulation import simulator
from cascade_jax.errors import UserError
from cascade_jax.pipeline import experiment

BEIJING = datetime.timezone(datetime.timedelta(hours=8))
DAY = 86400


def local(text):
    return datetime.datetime.fromtimestamp(int(text), BEIJING)


def hours(first, end):
    return lambda text: first <= local(text).hour < end


def before_11_april(text):
    return not (local(text).month == 4 and local(text).day > 10)


# Config and window, to: the filter, the window, the horizon and the largest observed size.
RULES = {
    ("weibo", "1h"): (hours(8, 24), 3600, DAY, 1000),
    ("weibo", "3h"): (hours(8, 24), 10800, DAY, 1000),
    ("deephawkes_weibo", "1h"): (hours(8, 19), 3600, DAY, 1000),
    ("casflow_weibo", "30min"): (hours(8, 18), 1800, DAY, np.inf),
    ("casflow_weibo", "1h"): (hours(8, 19), 3600, DAY, np.inf),
    ("casflow_twitter", "2d"): (before_11_april, 2 * DAY, 32 * DAY, np.inf),
    ("casflow_aps", "1095d"): (lambda text: text < "1997", 1095, 7305, np.inf),
    ("casflow_aps", "1826d"): (lambda text: text < "1997", 1826, 7305, np.inf),
}


def by_loop(path, name, window):
    """For each part of the split, id to (observed, growth)."""
    passes, window, horizon, most = RULES[name, window]
    kept = []
    for line in path.read_text().splitlines():
        cascade, _, published, _, paths = line.strip().split("\t")
        acts = [(x.split(":")[0].split("/")[-1], int(x.split(":")[1])) for x in paths.split()]
        count = (lambda users: len(set(users))) if name == "weibo" else len
        observed, final = (count([x for x, t in acts if t < age]) for age in (window, horizon))
        if passes(published) and 10 <= observed <= most:
            kept.append((cascade, published, (observed, final - observed)))
    if name.startswith("casflow"):
        random.seed(0)
        random.shuffle(kept)
    else:
        kept.sort(key=lambda x: (int(x[1]), x[0] if name == "weibo" else ""))
    parts = [{}, {}, {}]
    for rank, (cascade, _, sizes) in enumerate(kept):
        place = rank + (name == "weibo") * (1 - 1e-9)  # Our split rounds the held-out parts up.
        parts[(place >= len(kept) * 0.7) + (place >= len(kept) * 0.85)][cascade] = sizes
    return parts


def loaded(path, name, window, **more):
    fields = {"data.path": path, "data.window": window, "seed": 3} | more
    dataset = load_dataset(settings.read(name, fields))
    return [
        dict(zip(x.events.ids.to_pylist(), zip(x.observed, x.growth, strict=True), strict=True))
        for x in (dataset.train, dataset.validation, dataset.test)
    ]


def write_raw(path, name):
    """Lines out of time order, with repeated users, tied starts and events at the limits."""
    chance, lines = random.Random(0), []
    ages = [0, 900, 1799, 1800, 3599, 3600, 10800, DAY - 1, DAY, 2 * DAY, 32 * DAY]
    starts = [1464710400 + 1800 * i - j for i in range(48) for j in (0, 1)]
    if "twitter" in name:
        starts = [1333814400 + DAY * i - j for i in range(30) for j in (0, 1)]
    if "aps" in name:
        ages = [0, 30, 1094, 1095, 1825, 1826, 7304, 7305]
        starts = ["1952-03-01", "1996-12-31", "1997-01-01", "2001-05-01"]
    for number in range(300):
        root = "-1" if "twitter" in name else str(number)
        paths = [
            "/".join([root, *map(str, chance.sample(range(900), chance.randint(0, 2)))])
            + f":{chance.choice(ages)}"
            for _ in range(5000 if number < 5 else chance.randint(0, 60))
        ]
        paths.insert(chance.randint(0, min(len(paths), 3)), f"{root}:0")
        lines.append(f"{number}\t{root}\t{chance.choice(starts)}\t{len(paths)}\t{' '.join(paths)}")
    path.write_text("\r\n".join(lines))
    return path


@pytest.mark.parametrize(("name", "window"), RULES)
def test_protocols_match_a_plain_loop(name, window, tmp_path):
    path = write_raw(tmp_path / "dataset.txt", name)
    expected = by_loop(path, name, window)
    assert 30 < sum(map(len, expected)) < 250
    assert loaded(tmp_path, name, window) == expected


@pytest.mark.parametrize(("name", "window"), [x for x in RULES if "twitter" not in x[0]])
def test_protocols_on_the_authors_samples(name, window, real_data):
    path = real_data("weibo_deephawkes") / "raw_casflow_sample.txt"
    if "aps" in name:
        path = real_data("aps") / "raw_sample_161.txt"
    assert loaded(path, name, window) == by_loop(path, name, window)


def test_posts_made_at_night_leave_nothing(real_data):
    with pytest.raises(UserError, match=r"50 \(started outside 08:00-24:00 UTC\+8\)"):
        loaded(real_data("weibo_deephawkes") / "raw_first50.txt", "weibo", "1h")


def test_path_counts_are_those_of_the_prepared_files(real_data):
    folder = real_data("weibo_deephawkes") / "1h"
    events = read_events(folder / "shortestpath_val.txt.gz", counting="paths")
    lines = [x.split("\t") for x in (folder / "cascade_val.txt").read_text().splitlines()]
    assert events.sizes.tolist() == [int(x[3]) for x in lines]
    assert (read_events(folder / "shortestpath_val.txt.gz").sizes < events.sizes).any()


@pytest.mark.parametrize("sizes", [(21_463, 4_599, 4_599), (29_908, 6_409, 6_408)])
def test_casflow_split_has_the_published_sizes(sizes):
    rows, data = np.arange(sum(sizes)), settings.read("casflow_weibo").data
    assert tuple(map(len, parts.split(rows, rows, data, 0))) == sizes


def test_casflow_test_set_starts_as_the_authors_does(real_data):
    """The sample opens with the first five of the 30,661 cascades that pass at half an hour."""
    path = real_data("weibo_deephawkes") / "raw_casflow_sample.txt"
    ids = sorted(x for part in loaded(path, "casflow_weibo", "30min") for x in part)[:5]
    rows = np.arange(30_661)
    test = parts.split(rows, rows, settings.read("casflow_weibo").data, 5)[2]
    assert [ids[x] for x in test[test < 5]] == ["14713", "14720"]


def test_a_missing_set_says_where_to_get_it_and_where_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CASCADE_JAX_DATA", str(tmp_path))
    monkeypatch.setattr(named.platformdirs, "user_cache_dir", lambda _: str(tmp_path / "cache"))
    with pytest.raises(UserError, match=rf"not in {tmp_path}/weibo.*github.com/CaoQi92/DeepHawkes"):
        load_dataset(settings.read("weibo"))
    (tmp_path / "cache/weibo").mkdir(parents=True)
    path = write_raw(tmp_path / "cache/weibo/dataset_weibo.txt", "weibo")
    assert loaded("", "weibo", "1h") == by_loop(path, "weibo", "1h")


def test_a_protocol_refuses_other_formats(tmp_path):
    (tmp_path / "train.txt").write_text("1\t70:0\t70,71:40\t5\n")
    with pytest.raises(UserError, match="does not hold the raw lines"):
        loaded(tmp_path / "train.txt", "weibo", "1h")


def test_the_horizon_is_refused_as_the_end_of_prepared_files(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("".join(f"{i}\t70:0\t70,71:{3599 - i}\t5\n" for i in range(100)))
    with pytest.raises(UserError, match="It is 24h, but their events stop by age 1h"):
        read_events(path, time_unit="s", end="24h")
    assert (read_events(path, time_unit="s", end="1h").followed == 3600).all()


@pytest.mark.parametrize(
    ("fields", "passes"),
    [
        ({"hours": "22:30-6", "utc_offset": -5}, lambda x: not 6 <= x.hour + x.minute / 60 < 22.5),
        ({"skip_dates": "..2024-01-10", "utc_offset": 5.5}, lambda x: x.day > 10),
        ({"skip_dates": "2024-01-05..2024-01-05"}, lambda x: x.day != 5),
        ({"skip_dates": "01-20..01-03"}, lambda x: 3 < x.day < 20),
    ],
)
def test_publication_filters_match_datetime(fields, passes):
    events = simulator.simulate(cascades=300, users=600)
    data = settings.read("demo", {f"data.{x}": fields[x] for x in fields}).data
    zone = datetime.timezone(datetime.timedelta(hours=data.utc_offset))
    expected = [passes(datetime.datetime.fromtimestamp(x, zone)) for x in events.start]
    (found,) = publication.filters(events, data, 3600).values()
    assert found.tolist() == expected and 0 < sum(expected) < 300


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("hours", x) for x in ("8", "8-8", "8-25", "night")),
        *(("skip_dates", x) for x in ("..", "1997", "02-30..03-01", "2020-01-02..2020-01-01")),
        ("utc_offset", 480),
        ("utc_offset", "nan"),
        ("counting", "posts"),
        ("max_cascades", -1),
    ],
)
def test_bad_settings_are_refused_before_reading(field, value):
    with pytest.raises(UserError, match=f"data.{field}"):
        loaded("no such file", "weibo", "1h", **{f"data.{field}": value})


def test_filters_need_a_clock():
    events = read_events(pd.DataFrame({"cascade": [1, 2], "time": [0, 0]}), time_unit="s")
    with pytest.raises(UserError, match="need to know when each cascade started"):
        publication.filters(events, settings.read("weibo").data, 3600)


@given(
    st.lists(
        st.tuples(st.lists(NAMES, min_size=1, max_size=4), st.integers(1, 40)),
        unique_by=lambda x: x[1],
    )
)
def test_every_path_counts_and_hangs_from_its_parents_first(tmp_path_factory, paths):
    users, parents = ["a"], [-1]
    for (*above, user), _ in sorted(paths, key=lambda path: path[1]):
        parents.append(next((users.index(x) for x in above[::-1] if x in users), 0))
        users.append(user)
    text = " ".join(["a:0", *(f"{'/'.join(names)}:{age}" for names, age in paths)])
    path = tmp_path_factory.getbasetemp() / "every_path.txt"
    path.write_text(f"x\ta\t1600000000\t{len(paths)}\t{text}\n")
    events = read_events(path, counting="paths")
    assert [user for user, _, _ in listed(events)["x"]] == users
    assert events.parent.tolist() == parents


@given(TABLES, st.randoms(), st.integers(1, 6))
def test_counted_rows_depend_on_neither_order_nor_future(rows, chance, now):
    def read(rows):
        events = read_rows(rows, counting="paths")
        assert_prefixes_are_trees(events)
        return listed(events)

    whole = read(rows)
    assert read(chance.sample(rows, len(rows))) == whole
    for cascade, found in whole.items():
        own = [row for row in rows if row[0] == cascade]
        start = min((time for _, _, parent, time in own if not parent), default=99)
        expected = [(user, time - start) for _, user, _, time in own if time >= start]
        assert sorted(x[:2] for x in found) == sorted(expected)
    if past := [row for row in rows if row[3] <= now]:
        assert all(found == whole[x][: len(found)] for x, found in read(past).items())


def test_a_model_counts_new_events_as_it_was_trained(tmp_path):
    path = write_raw(tmp_path / "dataset.txt", "weibo")
    fields = {"data.path": path, "model.name": "constant"}
    experiment.train(settings.read("deephawkes_weibo", fields), tmp_path / "run")
    new = tmp_path / "new.txt"
    new.write_text("x\t70\t1464750000\t4\t70:0 70/71:40 70/71:50 70/70:60\n")
    assert cascade_jax.load(tmp_path / "run").predict(new, age="1h").observed.tolist() == [4]


def test_global_graph_is_read_whatever_its_order(tmp_path):
    write_raw(tmp_path / "dataset.txt", "weibo")
    lines = ["7\t\t9:2\t10:0.5", "9\t\tnull", "10\t\ta:b:3\t7:1\t"]

    def load(lines):
        (tmp_path / "graph.txt").write_text("\r\n".join(lines))
        fields = {
            "data.path": tmp_path,
            "data.global_graph": tmp_path / "graph.txt" if lines else "",
        }
        return load_dataset(settings.read("weibo", fields))

    graph = load(lines).global_graph
    edges = zip(graph.source.to_pylist(), graph.target.to_pylist(), graph.weight, strict=True)
    assert list(edges) == [("10", "7", 1), ("10", "a:b", 3), ("7", "10", 0.5), ("7", "9", 2)]
    assert load([]).global_graph is None
    assert load(lines).fingerprint == load(lines[::-1]).fingerprint
    assert len({load(x).fingerprint for x in (lines, ["7\t\t9:3\t10:0.5", lines[2]], [])}) == 3
    with pytest.raises(UserError, match="joins two users of the events"):
        load(["u7\t\tu9:1"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2\t\t3", "line 2: the neighbour '3' is not written as"),
        ("2\t\t3:x", "line 2: the weight 'x' is not a number"),
        ("2\t\t3:-1", "line 2: the weight '-1' is negative"),
        ("1\t\t2:4", "line 2: the neighbour '2:4' is listed for this user already"),
        ("2,3,1", "line 2: the line '2,3,1' does not have user, neighbours between tabs"),
    ],
)
def test_a_bad_global_graph_is_refused(line, message, tmp_path):
    (tmp_path / "graph.txt").write_text(f"1\t\t2:1\n{line}\n")
    with pytest.raises(UserError, match=message):
        global_graph.read(tmp_path / "graph.txt")


def test_a_table_without_cascades_is_not_taken_for_one(tmp_path):
    (tmp_path / "one.csv").write_text("time,magnitude\n0,40989\n21,1445\n")
    with pytest.raises(UserError, match="no column 'cascade'"):
        read_events(tmp_path / "one.csv")
