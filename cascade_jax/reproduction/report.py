"""A reproduction's tables as one page that needs no network, and for the terminal."""

import math
import pathlib
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cascade_jax import defaults
from cascade_jax.config import flatten
from cascade_jax.reporting import page
from cascade_jax.reporting.tables import format_table
from cascade_jax.reproduction.claims import CLAIMS
from cascade_jax.reproduction.figures import LARGE
from cascade_jax.reproduction.plan import MAIN, Plan
from cascade_jax.reproduction.runs import Runs

CAPTIONS = {
    "models": "The model and its baselines. Lines are one standard deviation over the seeds.",
    "variants": "The model without timing (vgraph), then with mean pooling too (vgraph_mean), "
    "and without the graph (vtemporal).",
    "ratios": "The fraction of nodes that top-K pooling keeps. Lines are one standard deviation.",
    "sizes": "The distribution of final size, root included.",
    "pace": "Mean size against age, for the first window's cascades. Vertical lines are windows.",
    "gap_distribution": "The mean time between a cascade's observed events.",
    "gap_size": "Final size against that gap. Bins with under five cascades are left out.",
    "gap_large": f"The fraction of large cascades (over {LARGE}) by that gap.",
    "tsne_h_g": "t-SNE of h_g, from the graph encoder.",
    "tsne_h_t": "t-SNE of h_t, from the LSTM.",
}
_STATISTICS = {
    "cascades": ("Cascades", ",.0f"),
    "nodes": ("Nodes", ",.0f"),
    "edges": ("Edges", ",.0f"),
    "mean_size": ("Mean size", ",.2f"),
    "zero_share": ("Labels that are zero", ".0%"),
}

type Tables = Mapping[str, pd.DataFrame]


def _show(value: float, pattern: str = ".3f") -> str:
    return "" if math.isnan(value) else format(value, pattern)


def _spread(row: Mapping[str, float]) -> str:
    deviation = _show(row["test_msle_sd"])
    return _show(row["test_msle"]) + (f" \N{PLUS-MINUS SIGN} {deviation}" if deviation else "")


def _by(table: pd.DataFrame, key: str) -> dict[Any, list[dict[str, Any]]]:
    """For each value of a column, its rows, which are in the order of the windows."""
    return {name: rows.to_dict("records") for name, rows in table.groupby(key, sort=False)}


def _settings(plan: Plan) -> dict[str, Any]:
    """The fields that all runs share, and that are not at their defaults."""
    usual = flatten(defaults.of_model(MAIN))
    changed = {x: value for x, value in flatten(plan.stated).items() if value != usual.get(x)}
    varied = ("model.name", "data.window", "seed")
    return {x: value for x, value in {**changed, **plan.overrides}.items() if x not in varied}


def render(runs: Runs, tables: Tables, drawn: Mapping[str, Figure]) -> str:
    """Fills in the template."""
    plan, data = runs.plan, runs.plan.config.data
    place = pathlib.PurePath(*pathlib.PurePath(data.path).parts[-2:])
    if (ratios := tables.get("ratios")) is not None:
        ratios = ratios.assign(best=False)
        ratios.loc[ratios.groupby("window")["validation_msle"].idxmin(), "best"] = True
    return page.render(
        "reproduction.html.jinja",
        drawn,
        {"show": _show, "spread": _spread},
        plan=plan,
        title=plan.published.title if plan.published else data.name or place,
        fields=_settings(plan),
        statements=CLAIMS,
        claims=_by(tables["claims"], "claim"),
        differences=_by(tables["differences"], "claim"),
        scores=_by(tables["scores"], "model"),
        ratios={} if ratios is None else _by(ratios, "ratio"),
        statistics=_by(tables["statistics"], "statistic"),
        labels=_STATISTICS,
        captions=CAPTIONS,
    )


def is_ours(html: bytes) -> bool:
    """Whether `render` made this page."""
    return b"<title>Shang et al. (2021) on " in html


def as_text(plan: Plan, tables: Tables) -> str:
    """The test MSLE of every model, and the verdict on every claim."""
    scores = _by(tables["scores"], "model")
    rows = [
        [model, *(f"{_spread(x)} ({_show(x['published'])})".removesuffix(" ()") for x in row)]
        for model, row in scores.items()
    ]
    rows += [["Test labels that are zero", *(f"{x['zero_share']:.0%}" for x in scores["constant"])]]
    header = "Test MSLE (published)" if plan.published else "Test MSLE"
    verdicts = [
        [CLAIMS[claim], *(x["verdict"] for x in row)]
        for claim, row in _by(tables["claims"], "claim").items()
    ]
    parts = [format_table([header, *plan.windows], rows)]
    parts.append(format_table(["Claim", *plan.windows], verdicts))
    if plan.quick:
        parts.append("This was a quick run, which only shows that every step works.")
    return "\n\n".join(parts)
