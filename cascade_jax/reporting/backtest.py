"""A backtest's result in plain words and tables, which the terminal and the page share."""

from typing import Any

from cascade_jax.data.messages import counted
from cascade_jax.data.tabular import units
from cascade_jax.reporting.tables import format_table
from cascade_jax.reporting.watchlist import cutoff_in_words

RULES = {"model": "The model", "size": "Size so far", "rate": "Recent rate"}
_FEW = 10  # Cascades that reach the threshold, below which a part of the replay says little.
_UNITS = (("year", 2 * units.YEAR), ("day", 2 * units.DAY), ("hour", 3 * units.HOUR))

type Scores = dict[str, Any]  # The contents of backtest.json.
type Table = list[list[str]]  # The first row is the header.


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def duration(length: float | None, unit_seconds: float | None) -> str:
    """A length of time as one would say it, as in "164 minutes"."""
    if length is None:
        return "-"
    if unit_seconds is None:
        return f"{length:,.4g} time units"
    seconds, least = length * unit_seconds, [*_UNITS, ("minute", 2 * units.MINUTE)]
    name = next(
        (x for x, size in least if seconds >= size or seconds == units.parse_unit(x)), "second"
    )
    number = _rounded(seconds / units.parse_unit(name))
    return f"{number} {name}{'s' * (number != '1')}"


def a_day(scores: Scores, rate: float) -> str:
    """A rate of false alarms."""
    return f"{_rounded(rate)} {'a day' if scores['unit_seconds'] else 'per horizon'}"


def at_cutoff(scores: Scores) -> dict[str, Any]:
    """What the model's cut-off gives over the whole replay."""
    return next(x for x in scores["rules"]["model"] if x["cutoff"] == scores["cutoff"])


def headline(scores: Scores) -> str:
    """The result in one sentence: of the later part, if a cut-off was chosen on the earlier."""
    if advice := scores["recommended"]:
        later = advice["later"]
        when, reached, own = f"From {advice['split']} on", later["reached"], later["rules"]["model"]
        cost = f" ({a_day(scores, own['false_alarms'] / later['days'])})" * bool(
            own["false_alarms"]
        )
    else:
        when, reached, own, cost = "In this replay", scores["reached"], at_cutoff(scores), ""
    cost = counted(own["false_alarms"], "false alarm") + cost
    if reached == 0:
        return f"{when}, no {scores['noun']} reached {scores['goal']}, with {cost}."
    early = f", typically {duration(own['median_lead'], scores['unit_seconds'])} early,"
    return (
        f"{when}, alerts would have caught {own['caught']:,} of the "
        f"{counted(reached, scores['noun'])} that reached {scores['goal']}"
        f"{early * bool(own['caught'])} with {cost}."
    )


def advice(scores: Scores) -> list[str]:
    """Which cut-off to use, how it was chosen, and any reason to doubt it."""
    cutoff, found = cutoff_in_words(scores["cutoff"]), scores["recommended"]
    if found is None:
        why = "too short for any outcome to be known before its later part"
        why = why if scores["from"] else "without dates, so it has no earlier and later part"
        return [
            f"No cut-off is recommended: the history is {why}. This is for a chance of {cutoff}."
        ]
    budget, earlier = a_day(scores, found["false_alarms_a_day"]), found["earlier"]
    lines = [
        f"Alert when the chance reaches {cutoff}. That is the lowest cut-off that kept false "
        f"alarms within {budget} before {found['split']}, going by what was known then."
    ]
    if not found["budget_is_given"]:
        lines.append(
            "That budget is about one for every five that reached the threshold; "
            "--false_alarms sets another."
        )
    if earlier["rules"]["model"]["false_alarms"] == earlier["cascades"] - earlier["reached"]:
        lines.append("The budget allows an alert about everything. Lower --false_alarms.")
    if min(earlier["reached"], found["later"]["reached"]) < _FEW:
        lines.append(
            f"Few reached the threshold ({earlier['reached']} before and "
            f"{found['later']['reached']} after), so these figures are rough."
        )
    return lines


def left_out(scores: Scores) -> list[str]:
    """What was not replayed."""
    lines, noun = [], scores["noun"]
    if scores["unknown"]:
        lines.append(
            f"Left out, since their outcome is not known: {counted(scores['unknown'], noun)}."
        )
        if scores["unknown"] > scores["cascades"] / 10:
            lines.append("A live run would check those too, and so may raise more false alarms.")
    if scores["seen_in_training"] is None:
        lines.append("The training data was not at hand, so any overlap with it is unchecked.")
    return lines


def later_table(scores: Scores) -> Table:
    """Each rule on the later part, at the cut-off that the earlier part gave it."""
    rows = [["Rule", "Alerts from", "Caught", "Missed", "False alarms", "Usual lead"]]
    for name, x in scores["recommended"]["later"]["rules"].items():
        cutoff = {
            "model": f"{cutoff_in_words(x['cutoff'])} chance",
            "size": f"{x['cutoff']:,.0f} so far",
            "rate": f"{x['cutoff']:,.0f} in {duration(scores['recent'], scores['unit_seconds'])}",
        }[name]
        counts = (f"{x[key]:,}" for key in ("caught", "missed", "false_alarms"))
        rows.append(
            [RULES[name], cutoff, *counts, duration(x["median_lead"], scores["unit_seconds"])]
        )
    return rows


def budgets(scores: Scores) -> list[int]:
    """Up to five round numbers of false alarms, about as many as there are cascades to catch."""
    most = min(max(scores["reached"], 10), scores["cascades"] - scores["reached"])
    steps = [0, *(int(x * 10**power) for power in range(9) for x in (1, 2.5, 5))]
    return [x for x in steps if x <= most][-5:]


def whole_table(scores: Scores) -> Table:
    """What each rule catches, and how early, for the same number of false alarms."""

    def cell(name: str, budget: int) -> str:
        x = next(x for x in scores["rules"][name] if x["false_alarms"] <= budget)
        early = f" ({duration(x['median_lead'], scores['unit_seconds'])} early)"
        return f"{x['caught']:,}{early * bool(x['caught'])}"

    rows = [[f"{budget:,}", *(cell(name, budget) for name in RULES)] for budget in budgets(scores)]
    return [["False alarms", *RULES.values()], *rows]


def summary(scores: Scores) -> str:
    """For the terminal."""

    def shown(table: Table) -> list[str]:
        return ["", format_table(table[0], table[1:]), ""]

    lines = [headline(scores), *(shown(later_table(scores)) if scores["recommended"] else [])]
    lines += [*advice(scores), *left_out(scores)]
    if scores["reached"]:
        lines += [
            "",
            f"Caught of all {scores['reached']:,} in the replay, with cut-offs set in hindsight:",
        ]
        lines += shown(whole_table(scores))[1:-1]
    return "\n".join(lines)
