"""Error from no history to all of it, over that of trees which have all of it.

python -m benchmarks.learning_curve [NAME ...] [--rehearsal] [--figure=docs/learning-curve.png]
"""

import argparse
import functools

import numpy as np
import pandas as pd

import cascade_jax
from benchmarks import histories
from benchmarks.accuracy import together
from benchmarks.histories import History, until
from cascade_jax.data.simulation.simulator import to_table
from cascade_jax.data.tabular import units
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.models.pretrained.model import Packaged, Pretrained
from cascade_jax.reporting import drawing
from cascade_jax.reporting.tables import format_table

DRAWS = {10: 2, 30: 2, 100: 1, 300: 2, 1000: 1}  # Of so many complete cascades, at random.
LEAST_ALONE = 5


def forecasts(history: History, events, predict) -> pd.DataFrame:
    """At the window, by id."""
    unit = units.unit_name(history.events.unit_seconds)
    return predict(to_table(events), age=history.window, time_unit=unit).set_index("cascade")


def alone(history: History) -> pd.DataFrame:
    """What each test cascade gets as an input of its own."""
    seen = history.truth
    estimate = Pretrained.packaged(history.horizon, history.events.tick).predict(seen)
    found = Distribution(estimate, Packaged.read().errors.knots(estimate, seen))
    columns = {"growth": found.point, "observed": seen.observed}
    columns |= dict(zip(("growth_low", "growth_high"), found.interval(), strict=True))
    return pd.DataFrame(columns, seen.ids.to_pylist()).query(f"observed >= {LEAST_ALONE}")


def export(history: History) -> pd.DataFrame:
    """Every quarter of a horizon, an export of the cascades begun in the last horizon.

    It is scored on the test cascades that reached the window since the export before.
    """
    events, quarter, found = history.events, history.horizon / 4, []
    ends = (np.floor((events.start[history.test] + history.window) / quarter) + 1) * quarter
    predict = functools.partial(cascade_jax.forecast, horizon=history.horizon)
    for end in np.unique(ends):
        shown = until(events, np.flatnonzero(events.start > end - history.horizon), end)
        ids = events.ids.take(history.test[ends == end]).to_pylist()
        found.append(forecasts(history, shown, predict).loc[ids])
    return pd.concat(found)


def trained(history: History, count: int | None, seed: int, **config: object) -> pd.DataFrame:
    """The default model, from so many cascades or all. It sees test cascades only to the window."""
    past, events = history.past, history.events
    end = float(np.max(past.start + past.followed))
    if count:
        complete = np.flatnonzero(past.followed >= history.horizon)
        past = past.take(np.random.default_rng(seed).permutation(complete)[:count])
    unit, span = units.unit_name(events.unit_seconds), (history.window, history.horizon)
    model = cascade_jax.fit(to_table(past), *span, time_unit=unit, end=end, config=config)
    return forecasts(history, history.truth.events, functools.partial(model.predict, adapt=False))


def curve(name: str, rehearsal: bool) -> pd.DataFrame:
    """The ratio and the coverage, for each amount of history."""
    history = histories.history(name, rehearsal=rehearsal)
    truth = pd.Series(history.truth.growth, history.truth.ids.to_pylist())
    rival = np.square(history.trees() - np.log2(truth + 1))

    def scores(found: pd.DataFrame) -> pd.Series:
        growth = truth[found.index]
        error = np.square(np.log2((found.growth + 1) / (growth + 1)))
        held = growth.between(found.growth_low, found.growth_high).mean()
        return pd.Series({"ratio": error.sum() / rival[found.index].sum(), "held": held})

    rows = {"Alone": scores(alone(history)), "Export": scores(export(history))}
    for count, draws in DRAWS.items():
        rows[f"{count:,}"] = sum(scores(trained(history, count, x)) for x in range(draws)) / draws
    rows["All"] = scores(trained(history, None, 0))
    return pd.DataFrame(rows)


def mean(ratios: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(ratios).mean())


def draw(ratios: pd.DataFrame, path: str) -> None:
    figure, axes = drawing.new_axes("History: complete cascades to train on", "", width=6.5)
    axes.set_ylabel("MSLE over that of\nfully trained trees")
    for k, (_, row) in enumerate(ratios.iterrows()):
        axes.plot(row, color=drawing.FAINT, linewidth=0.8, label=None if k else "Each set")
    axes.plot(mean(ratios), "o-", color=drawing.OURS, linewidth=2.5, label="Geometric mean")
    axes.axhline(1, color=drawing.OTHER, label="Trees on all history")
    drawing.log_scale(axes, "y")
    drawing.legend_above(figure).savefig(path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(histories.SPANS))
    parser.add_argument("--rehearsal", action="store_true", help="Within the past alone.")
    parser.add_argument("--figure", help="A .png file to write.")
    options = parser.parse_args()
    curves = together(curve, [(name, options.rehearsal) for name in options.names])
    ratios, held = (
        pd.DataFrame([x.loc[score] for x in curves], options.names) for score in ("ratio", "held")
    )
    means = {"All sets": mean(ratios)}
    means["Held out"] = mean(ratios.drop(index=list(histories.SHAPED_THE_PRIOR), errors="ignore"))
    for table, pattern in ((pd.concat([ratios, pd.DataFrame(means).T]), ".2f"), (held, ".0%")):
        rows = [[name, *(format(x, pattern) for x in row)] for name, row in table.iterrows()]
        print(format_table(["Data", *table.columns], rows), end="\n\n")
    if options.figure:
        draw(ratios, options.figure)
