"""Polled totals: each rule on a case worked by hand, and sizes against a plain loop."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.events import growth_between
from cascade_jax.data.events.reading import read_events

POLLS = """cascade,start,time,total
steady,100,105,10
steady,100,110,20
steady,100,110,22
steady,100,125,
steady,100,140,82
late,100,115,7
late,100,135,9
stopped,100,99,1
stopped,100,100,3
stopped,100,120,5
falling,100,108,5000000000
falling,100,130,4000000000
"""


def polls(text=POLLS, **options):
    return pd.read_csv(io.StringIO(text), **options)


def described(table, **fields):
    found = cascade_jax.describe_events(table, 10, 30, **fields).fillna(-1)
    return {x.cascade: (x.status, x.observed, x.growth) for x in found.itertuples()}


EXPECTED = {
    "steady": ("complete", 22, 40),  # The higher of two at age 10, and 62 at age 30.
    "late": ("complete", -1, -1),
    "stopped": ("open", 3, 2),
    "falling": ("complete", 5_000_000_000, 0),
}


def test_the_rules():
    assert described(polls()) == EXPECTED
    assert described(polls(), end=131)["steady"] == ("open", 22, 0)


def test_other_layouts_give_the_same():
    table = polls()
    ages = table.assign(time=table.time - 100)
    dated = table.assign(**{x: pd.to_datetime(table[x], unit="s") for x in ("start", "time")})
    for other in (table[::-1], ages, dated, table.assign(user="its author")):
        assert described(other) == EXPECTED
    assert described(table.drop(columns="start"), items=table[["cascade", "start"]]) == EXPECTED
    assert described(ages[ages.time >= 0].drop(columns="start")) == EXPECTED
    assert described(table.rename(columns={"total": "likes"}), columns="total=likes") == EXPECTED


def test_a_total_beside_peoples_acts_is_no_counter():
    acts = polls("cascade,user,time,total\na,ann,1,99\na,bo,2,99\n")
    assert described(acts)["a"] == ("open", 2, 0)


def test_refusals():
    moments = polls().assign(time=lambda x: x.time + 1_700_000_000).drop(columns="start")
    with pytest.raises(UserError, match=r"each item's `start`.*roots=first"):
        described(moments)
    assert described(moments, columns="roots=first")["late"] == ("open", 7, 2)
    with pytest.raises(UserError, match="'many' is not a number"):
        described(polls(POLLS.replace(",82", ",many")))
    with pytest.raises(UserError, match="add total=likes"):
        described(polls().rename(columns={"total": "likes"}).query("cascade == 'steady'").dropna())


@given(st.dictionaries(st.integers(0, 40), st.integers(0, 10**12), min_size=1), st.integers(1, 20))
def test_sizes_equal_a_loop(totals, window):
    table = pd.DataFrame({"cascade": "a", "time": list(totals), "total": list(totals.values())})
    observed, growth = growth_between(read_events(table), window, 25.0, np.array([0]))
    ages = sorted({0, *totals})
    last = totals.get(max(x for x in ages if x <= window), 0)
    final = np.interp(25, ages, [totals.get(x, 0) for x in ages])
    assert observed[0] == last and growth[0] == pytest.approx(max(final - last, 0), abs=0.51)
