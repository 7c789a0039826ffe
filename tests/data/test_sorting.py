"""The ways of sorting and searching that only many values take, against plain Python."""

import bisect

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data import context, ragged
from cascade_jax.data.context import books, ledger
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import arrow

TEXTS = st.lists(st.text("aé7\0", max_size=11))


@pytest.fixture(scope="module", autouse=True)
def few_are_many():
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in [
            (ragged, "_MANY", 1),
            (arrow, "_MANY", 2),
            (arrow, "_TABLE", 0),
        ]:
            patch.setattr(module, name, value)
        yield


@given(st.lists(st.integers(-3, 3)) | st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_integers_keep_their_ties_in_order(values):
    found = ragged.argsort(np.array(values, np.int64))
    assert found.tolist() == sorted(range(len(values)), key=values.__getitem__)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-1, 0, 1, 7, 0.5, 1e20]))))
def test_order_by_key_and_time(pairs):
    key, time = np.array(pairs, float).reshape(-1, 2).T
    assert [pairs[x] for x in ragged.by_time(key.astype(np.int32), time)] == sorted(pairs)


def test_a_search_of_many_runs_equals_bisection():
    random = np.random.default_rng(0)
    runs = [sorted(random.integers(9, size=x)) for x in (0, 1, 5, 300)]
    offsets, run = ragged.offsets_of(list(map(len, runs))), random.integers(4, size=40_000)
    limit = random.integers(10, size=len(run))
    found = ragged.count_below(np.concatenate(runs), offsets[run], np.diff(offsets)[run], limit)
    assert found.tolist() == [
        bisect.bisect_left(runs[x], y) for x, y in zip(run, limit, strict=True)
    ]


@pytest.mark.parametrize("mask", [2**64 - 1, 2**63], ids=["hashes", "hashes that collide"])
@given(TEXTS, st.sampled_from(["", "did:plc:"]))
def test_ids_are_numbered_as_they_sort(mask, texts, prefix):
    texts, usual = [x and prefix + x for x in texts * 2], arrow.hashes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "hashes", lambda text: usual(text) & np.uint64(mask))
        ids, (code, blank) = arrow.encode(pa.array(texts, pa.string()), pa.nulls(1), sort=True)
    expected = sorted(set(texts) - {""}, key=str.encode)
    assert ids.to_pylist() == expected and blank.tolist() == [-1]
    assert code.tolist() == [expected.index(x) if x else -1 for x in texts]


@given(TEXTS, TEXTS)
def test_a_search_in_parts_finds_what_a_list_finds(known, asked):
    texts = pa.array(["sliced off", None, *known, *asked], pa.large_string())[1:]
    found = arrow.find(texts, pa.array(known, pa.string()))
    assert found.tolist() == [known.index(x) if x in known else -1 for x in texts.to_pylist()]


def test_records_do_not_depend_on_their_blocks(monkeypatch):
    events, rows = simulator.simulate(cascades=60, users=200), np.arange(60)

    def columns():
        found = context.learn(events, 3600, 86400, rows[:40], rows[40:]).context
        return np.hstack([found.columns(x, np.full(60, 7200.0)) for x in found.groups])

    whole = columns()
    monkeypatch.setattr(books, "_BLOCK", 25)
    monkeypatch.setattr(ledger, "_BLOCK", 25)
    assert whole.shape[1] > 20
    np.testing.assert_allclose(columns(), whole, atol=1e-6)
