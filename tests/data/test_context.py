"""Records against plain loops, and never with anything from after their moment."""

import dataclasses

import numpy as np
import pytest
from builders import random_cascades
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.data import context
from cascade_jax.data.context.encodings import Encoding
from cascade_jax.data.context.ledger import Ledger

WINDOW, HORIZON = 2.0, 8.0
entry_lists = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12), st.integers(-5, 5)))
size_lists = st.lists(st.integers(1, 12), min_size=4, max_size=25).map(np.array)


def ledger(entries, earlier=None):
    key, moment, value = np.array(entries, float).reshape(-1, 3).T
    return Ledger.of(key.astype(int), moment, value[:, None], 4, earlier)


@given(entry_lists, st.integers(-1, 4), st.integers(0, 14))
def test_a_ledger_equals_a_loop(entries, key, moment):
    sums = np.zeros(2)
    for at in range(moment):
        values = [x for own, when, x in entries if (own, when) == (key, at)]
        for _ in values:  # Simultaneous entries each count as their mean.
            sums = 0.75 * sums + [1, np.mean(values)]
    found = ledger(entries).at(np.array([key]), np.array([moment]))[0]
    np.testing.assert_allclose(found, sums, atol=1e-5)


@given(entry_lists, st.integers(0, 12), st.integers(0, 12))
def test_what_is_remembered_and_given_again_counts_once(entries, cut, overlap):
    keys = np.arange(4)
    earlier = ledger([x for x in entries if x[1] < cut]).standing(keys, margin=0.01)
    continued = ledger([x for x in entries if x[1] >= cut - overlap], earlier)
    for moment in (cut, cut + 3, 14):
        ours, whole = (x.at(keys, np.full(4, moment)) for x in (continued, ledger(entries)))
        np.testing.assert_allclose(ours, whole, atol=1e-5)


def events_of(sizes, seed=0):
    """A cascade begins at each whole moment, and lasts for 10."""
    events = random_cascades(sizes, seed=seed, num_users=8).events
    sites = context.encodings.as_categories(np.arange(len(sizes)) % 3.0)
    return dataclasses.replace(events, attributes={"site": sites})


def until(events, moment):
    """What an export at that moment would hold."""
    rows = np.flatnonzero(events.start < moment)
    age = moment - events.start[rows]
    return dataclasses.replace(events.take(rows, events.count_before(age, rows)), followed=age)


def memory_of(events):
    rows = np.arange(len(events))
    known = context.learn(events, WINDOW, HORIZON, rows, rows[:0]).context
    return known.remembered([context.PARTICIPANTS, *known.groups])


def columns(events, memory, row, age):
    known = context.attach(events, memory).context.take(np.array([row]))
    return np.hstack([known.columns(x, np.array([age])) for x in memory.records])


@given(size_lists, st.data())
def test_nothing_after_its_moment_changes_a_context(sizes, data):
    events, memory = events_of(sizes), memory_of(events_of(np.arange(1, 9), seed=1))
    row, age = data.draw(st.integers(0, len(sizes) - 1)), data.draw(st.integers(1, 40)) / 4
    past = until(events, events.start[row] + age)
    np.testing.assert_array_equal(
        columns(events, memory, row, age), columns(past, memory, row, age)
    )


@given(size_lists, st.integers(1, 20))
def test_a_stored_record_goes_on_as_if_it_had_never_stopped(sizes, cut):
    events = events_of(sizes)
    stored = memory_of(until(events, cut + 0.5))
    unstored = dataclasses.replace(stored, records=dict.fromkeys(stored.records))
    for row in range(0, len(sizes), 3):
        np.testing.assert_allclose(
            *(columns(events, x, row, 3.0) for x in (stored, unstored)), atol=1e-4
        )


def test_an_authors_record_worked_by_hand():
    events = random_cascades(np.array([1, 4, 1])).events
    user, age = np.array([7, 7, 1, 2, 3, 7], np.int32), np.array([0, 0, 3, 4, 5, 0.0])
    events = dataclasses.replace(events, user=user, age=age, start=np.array([0.0, 1, 20]))
    known = context.learn(events, WINDOW, HORIZON, np.arange(2), np.arange(0)).context
    count, _, growth, *_ = known.columns(context.AUTHOR, np.ones(3)).T
    # The two earlier posts grew by 0 and by 3, which is 1 below and 1 above their mean log.
    kept = 1 - 1 / 30
    assert count == pytest.approx([0, 0, np.log1p(1 + kept)])
    assert growth == pytest.approx([0, 0, (1 - kept) / (1 + kept + 2)], abs=1e-6)


@pytest.mark.parametrize(
    ("effect", "is_code"), [("rough", True), ("smooth", False), ("none", False)]
)
def test_whole_numbers_are_categories_only_if_they_behave_so(effect, is_code):
    random = np.random.default_rng(0)
    values = random.integers(1000, size=5000)
    effects = {"rough": random.normal(size=1000), "smooth": np.sin(np.arange(1000) / 200)}
    surprise = effects.get(effect, np.zeros(1000))[values] + random.normal(size=5000)
    assert Encoding.learn(values.astype(float), surprise).has_record == is_code
