"""The counting rules, against a plain loop and under changes that must not matter."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from builders import listed
from hypothesis import given, reject
from hypothesis import strategies as st

from cascade_jax import UserError
from cascade_jax.data.events import counting
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.tabular import arrow

NAMES = st.sampled_from("abcdefg")
ROW = st.tuples(st.sampled_from("xy"), NAMES | st.just(""), NAMES | st.just(""), st.integers(1, 6))
TABLES = st.lists(ROW, min_size=1, max_size=25)


def read(rows, names=("cascade", "user", "parent", "time"), **fields):
    try:
        return read_events(pd.DataFrame(rows, columns=list(names)), **fields)
    except UserError as error:
        if "the tree would be lost" in str(error):  # Random parents may all match nothing.
            reject()
        raise


def by_loop(rows):
    """The same for one cascade's (user, parent, time), in no order."""
    roots = [(time, user == "", user) for user, parent, time in rows if not parent]
    if not roots:
        return []
    start, _, root = min(roots)
    rows = list(rows)
    rows.remove((root, "", start))
    first = {root: start}
    for user, _, time in rows:
        if user and time >= start:
            first[user] = min(time, first.get(user, time))

    def choose(user, time, named):
        known = [x for x in named if x and x not in (user, root) and first.get(x, 99) <= time]
        return max(known, key=lambda x: (first[x], x), default=root)

    parents = {
        user: choose(user, time, [p for u, p, t in rows if (u, t) == (user, time)])
        for user, time in first.items()
        if user != root
    }

    def on_cycle(user):
        above = user
        return any((above := parents.get(above)) == user for _ in parents)

    result = [(root, 0, None)]
    result += [(x, first[x] - start, root if on_cycle(x) else parents[x]) for x in parents]
    result += [("", t - start, choose("", t, [p])) for u, p, t in rows if not u and t >= start]
    return result


def assert_prefixes_are_trees(events):
    position = np.arange(len(events.age)) - np.repeat(events.offsets[:-1], events.sizes)
    assert ((events.parent == -1) == (position == 0)).all()
    assert (events.parent < position).all()
    assert (events.age[position == 0] == 0).all()
    assert (np.diff(events.age)[position[1:] > 0] >= 0).all()


@given(TABLES)
def test_tables_match_a_plain_loop(rows):
    events = read(rows)
    assert_prefixes_are_trees(events)
    for cascade, found in listed(events).items():
        expected = by_loop([row[1:] for row in rows if row[0] == cascade])
        assert sorted(found, key=str) == sorted(
            [(user, np.float64(age), parent) for user, age, parent in expected], key=str
        )


@given(TABLES, st.randoms())
def test_row_order_means_nothing(rows, random):
    rows = [(*row, random.choice([1, 2, None])) for row in rows]
    names = ("cascade", "user", "parent", "time", "followers")
    one, other = read(rows, names), read(random.sample(rows, len(rows)), names)
    other = other.take(np.array([other.ids.to_pylist().index(x) for x in one.ids.to_pylist()]))
    for field in ("age", "user", "parent", "followers", "start", "followed"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


@given(TABLES, st.integers(1, 6))
def test_the_future_changes_no_prefix(rows, now):
    past = [row for row in rows if row[3] <= now]
    if past:
        whole = listed(read(rows))
        for cascade, found in listed(read(past)).items():
            assert found == whole[cascade][: len(found)]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3)), max_size=9), st.randoms())
def test_renaming_users_keeps_the_tree(links, random):
    def shape(names):
        rows = [("x", names[0], "", 1)]
        rows += [("x", names[i + 1], names[p], t) for i, (p, t) in enumerate(links)]
        return {
            (names.index(user), age, parent and names.index(parent))
            for user, age, parent in listed(read(rows))["x"]
        }

    assert shape(list("abcdefghij")) == shape(random.sample("abcdefghij", 10))


@given(
    st.lists(
        st.tuples(st.lists(NAMES, min_size=1, max_size=4), st.integers(1, 40)),
        unique_by=lambda x: x[1],
    )
)
def test_paths_match_a_plain_loop(tmp_path_factory, paths):
    first, expected = {"a": 0}, [("a", 0, None)]
    for (*above, user), age in sorted(paths, key=lambda path: path[1]):
        if user not in first:
            expected.append((user, age, next((x for x in above[::-1] if x in first), "a")))
            first[user] = age
    text = " ".join(["a:0", *(f"{'/'.join(users)}:{age}" for users, age in paths)])
    path = tmp_path_factory.getbasetemp() / "paths.txt"
    path.write_text(f"x\ta\t1600000000\t{len(paths)}\t{text}\n")
    assert listed(read_events(path)) == {"x": expected}


def test_posts_link_their_authors():
    rows = [
        ("x", "p0", "", "ann", 1),
        ("x", "p1", "p0", "", 2),
        ("x", "p2", "p1", "bo", 3),  # Its parent is anonymous, and still its parent.
        ("x", "p3", "p0", "bo", 4),
        ("x", "p4", "p3", "cy", 5),  # From bo's second post.
        ("x", "p5", "gone", "di", 6),
        ("x", "p6", "p7", "ed", 7),  # p7 is later, though its author is not.
        ("x", "p7", "p0", "cy", 8),
    ]
    events = read(rows, ("cascade", "post", "parent_post", "user", "time"))
    assert events.parent.tolist() == [-1, 0, 1, 2, 0, 0]
    rows += [("y", *row[1:]) for row in rows]  # Post ids need be distinct only within a cascade.
    events = read(rows, ("cascade", "post", "parent_post", "user", "time"))
    assert events.parent.tolist() == [-1, 0, 1, 2, 0, 0] * 2


def test_decimal_times_meet_the_window_exactly():
    assert read([("x", "a", "", 0.1), ("x", "b", "a", 0.3)]).age[1] == 0.2


@pytest.mark.parametrize("step", [0, 1])
def test_a_deep_chain_needs_no_recursion(step):
    user = np.arange(100_000)[::-1]
    rows = counting.Rows(
        ids=pa.array(["x"], pa.string()),
        users=arrow.numbered(np.arange(len(user)), 6),
        cascade=np.zeros(len(user), int),
        user=user,
        time=step * np.arange(len(user), dtype=float),
        is_root=user == user[0],
        link_row=np.arange(1, len(user)),
        link_user=user[:-1],
    )
    events, repairs = counting.count_events(rows)
    np.testing.assert_array_equal(events.parent, np.arange(len(user)) - 1)
    assert repairs == (0, 0, 0)
