"""Alerts against a plain loop."""

import math
import statistics

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.evaluation.alerts import Rule

# Each cascade's scores at moments 0, 1, ..., and whether it reaches the threshold at moment 10.
histories = st.lists(st.tuples(st.lists(st.integers(0, 9), max_size=6), st.booleans()), min_size=1)


def rule_of(history, step=1.0):
    checks = [(row, *x) for row, (scores, _) in enumerate(history) for x in enumerate(scores)]
    row, moment, score = np.reshape(checks, (-1, 3)).T
    reached_at = np.array([10 if reaches else np.nan for _, reaches in history])
    return Rule(row=row.astype(int), moment=moment, score=score, reached_at=reached_at, step=step)


def by_loop(history, cutoff):
    leads, missed, false_alarms = [], 0, 0
    for scores, reaches in history:
        alert = next((moment for moment, x in enumerate(scores) if x >= cutoff), None)
        if reaches and alert is not None:
            leads.append(10 - alert)
        missed += reaches and alert is None
        false_alarms += not reaches and alert is not None
    counts = {"cutoff": cutoff, "caught": len(leads), "missed": missed}
    lead = statistics.median(leads) if leads else None
    return counts | {"false_alarms": false_alarms, "median_lead": lead}


@given(histories)
def test_every_cutoff(history):
    found = rule_of(history).outcomes()
    assert found == [by_loop(history, x["cutoff"]) for x in found]

    def counts(outcomes):
        return {(x["caught"], x["false_alarms"]) for x in outcomes} | {(0, 0)}

    assert counts(found) == counts(by_loop(history, x) for x in range(1, 11))


@given(histories, st.floats(0, 5))
def test_the_cutoff_is_the_lowest_within_the_budget(history, budget):
    within = (x for x in range(1, 11) if by_loop(history, x)["false_alarms"] <= budget)
    assert rule_of(history).cutoff_for(budget) == next(within)


def test_chances_get_three_digits():
    rule = rule_of([([x], False) for x in (0.65, 0.4217, 0.00123, 0.000004)], step=1e-6)
    found = [rule.cutoff_for(x) for x in (0, 1, 2, 3, math.inf)]
    assert found == [0.651, 0.422, 0.00124, 0.000005, 0.000001]


def test_many_cascades_give_a_short_list_that_is_exact_for_few_false_alarms():
    found = rule_of([([x], x % 2) for x in range(1, 1000)] * 3).outcomes()
    assert len(found) < 600 and found[0]["caught"] == 1500
    assert set(range(0, 100, 3)) <= {x["false_alarms"] for x in found}
