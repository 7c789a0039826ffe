"""The line formats: generated files against a plain loop, and damaged ones."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data.events import global_graph
from cascade_jax.data.events.reading import read_events
from cascade_jax.errors import UserError
from cascade_jax.reporting import summary

USERS = st.sampled_from(["1", "01", "2", "-1", "NA", "é", "u3", "9000000000000000001"])
ACTS = st.lists(st.tuples(st.lists(USERS, max_size=3), st.integers(0, 30)), max_size=6)
CASCADES = st.dictionaries(
    st.sampled_from(["1", "01", "c", "明", "#tag"]),
    st.tuples(USERS, ACTS, st.integers(0, 99)),  # The root, paths below it, and a label.
    min_size=1,
)
ENDS = st.sampled_from(["\n", "\r\n", "\r", " \n\n", "\t\n"])
EDITS = st.lists(
    st.tuples(
        st.integers(0, 999),
        st.integers(0, 3),
        st.text('\t\n\r ,;:/"-.019e\0é{#', max_size=3)
        | st.sampled_from(["nan", "1e999", "1e29", "9" * 25, "\t\t", "\x1c", "2024-01-01"]),
    ),
    min_size=1,
    max_size=3,
)


def files_of(kind, cascades, end):
    """By name, the first being the one to read."""
    files = {}
    for name, (root, acts, label) in cascades.items():
        acts = [([root], 0), *(([root, *users], age) for users, age in acts), ([root, "z"], 2)]
        head = f"{name}\t{root}\t1600000000\t{len(acts)}\t"
        paths = [f"{','.join(users)}:{age}" for users, age in acts]
        edges = " ".join(f"{[root, *users][-2]}:{users[-1]}:{age}" for users, age in acts)
        lines = {
            "raw": {"dataset.txt": head + " ".join(paths).replace(",", "/")},
            "casflow": {"train.txt": "\t".join([name, *paths, str(label)])},
            "cascn": {"cascade_train.txt": f"{head}{edges}\t{label}"},
            "deephawkes": {
                "shortestpath_train.txt": "\t".join([name, *paths]),
                "cascade_train.txt": f"{head}{root}:z:1\t{label}",
            },
        }[kind]
        files = {x: files.get(x, "") + line + end for x, line in lines.items()}
    return files


def save(factory, kind, files):
    (folder := factory.getbasetemp() / kind).mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return folder / next(iter(files))


def damaged(text, edits):
    for place, length, new in edits:
        place %= len(text) + 1
        text = text[:place] + new + text[place + length :]
    return text


@contextlib.contextmanager
def read_or_refused(path):
    try:
        yield
    except UserError as error:
        assert str(path.parent) in str(error) and len(str(error)) < 2000
        assert re.search(r", line \d+:|\.txt (has|is|holds|looks|lists) ", str(error))


KINDS = pytest.mark.parametrize("kind", ["raw", "casflow", "cascn", "deephawkes"])


@KINDS
@given(CASCADES, ENDS)
def test_lines_are_read_as_a_loop_reads_them(tmp_path_factory, kind, cascades, end):
    events = read_events(save(tmp_path_factory, kind, files_of(kind, cascades, end)))
    assert events.ids.to_pylist() == list(cascades)
    users = events.users.to_pylist()
    for row, (root, acts, label) in enumerate(cascades.values()):
        first = {root: 0, "z": 2}
        for path, age in acts:
            first[[root, *path][-1]] = min(age, first.get([root, *path][-1], age))
        own = slice(*events.offsets[row : row + 2])
        found = [(users[x], age) for x, age in zip(events.user[own], events.age[own], strict=True)]
        assert (found[0], sorted(found)) == ((root, 0), sorted(first.items()))
        assert kind == "raw" or events.final_size[row] == len(first) + label


@KINDS
@given(CASCADES, ENDS, EDITS, st.integers(0, 1))
def test_damaged_lines_load_or_are_named(tmp_path_factory, kind, cascades, end, edits, which):
    files = files_of(kind, cascades, end)
    name = list(files)[which % len(files)]
    path = save(tmp_path_factory, kind, files | {name: damaged(files[name], edits)})
    with read_or_refused(path):
        events = read_events(path)
        assert (events.age >= 0).all()
        assert len(summary.of_events(events, 1e-3, 100)) == len(events)


@given(EDITS, st.sampled_from(["cit.txt", "cit-dates.txt", "graph.txt"]))
def test_damaged_citations_and_graphs_load_or_are_named(tmp_path_factory, edits, name):
    files = {
        "cit.txt": "# citing cited\n2 1\n3\t1\n3 2\n",
        "cit-dates.txt": "1 2000-01-01\n2 2001-01-01\n3 2003-01-01\n",
        "graph.txt": "1\t\t2:3\t3:0.5\n2\t\tnull\n3\t\t1:1\n",
    }
    path = save(tmp_path_factory, "pairs", files | {name: damaged(files[name], edits)})
    with read_or_refused(path):
        assert (global_graph.read(path.with_name("graph.txt")).weight >= 0).all()
        assert (read_events(path).age >= 0).all()
