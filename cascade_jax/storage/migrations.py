"""Bringing what earlier releases stored up to the current format. The files are never rewritten.

Format 2 replaced names by hashes, and dropped the series that a daily model kept. Format 3 keeps
only a model's own config fields, and lays out model.npz alike for every kind of data. Format 4
adds attributes and records, and another calibration; their absence in a tree needs no migration.
Nor does that of the packaged model, which format 5 adds to the forecaster and to the baselines.
Format 6 adds `data.sample`, and a prediction layer to `rpp`.
"""

from typing import Any

lazy import numpy as np

from cascade_jax.config import Config, flatten
lazy from cascade_jax.data import daily_dataset, names
lazy from cascade_jax.data.daily import Items, Series, Tweets

FORMAT_VERSION = 6


def config_fields(fields: dict[str, Any], version: int, usual: Config) -> dict[str, Any]:
    """The dotted fields of config.json. Before format 3, every model had those of all."""
    if version < 4:  # So that its data is read and split as it was.
        fields = fields | {"data.attributes": "none", "data.unfinished": False}
    if version < 6:
        fields = fields | {"data.sample": 0}
    foreign = {x for x in fields if x.startswith("model.")} - flatten(usual).keys()
    return {name: x for name, x in fields.items() if version >= 3 or name not in foreign}


def model_tree(tree: dict[str, Any], config: Config) -> dict[str, Any]:
    """The tree in model.npz. It goes by its own layout, since config.json may be newer."""
    if "scope" in tree:
        return tree
    if config.model.kind == "cascades":
        stored = ("window", "horizon", "unit_seconds", "tick", "unix_unit", "learnt")
        scope = {name: tree.get(name) for name in stored}  # Format 1 has the first three.
        calibrations = [[tree["calibration"]]]
    else:
        calibrations = tree["calibrations"]
        scope = _daily_format_1(tree, config) if "sample" in tree else tree
        scope = {name: scope.get(name) for name in ("span", "followers", "sample")}
        scope |= {"learnt": tree["learnt"], "known": max(known for *known, _ in calibrations)}
    scored = tree.get("scored") and model_tree(tree["scored"], config)
    return tree | {"scope": scope, "calibrations": calibrations, "scored": scored}


def _daily_format_1(tree: dict[str, Any], config: Config) -> dict[str, Any]:
    """Works out what format 2 states. Ridge has a weight for each day of the window."""
    fields, ridge = tree["sample"], tree["baselines"]["ridge"]
    tweets = fields["tweets"] and Tweets(**fields["tweets"])
    sample = Series(**fields | {"items": Items(**fields["items"]), "tweets": tweets})
    window = 0 if ridge["record"] else len(ridge["coefficients"][0][-1]) - 1
    whole = np.ptp(sample.recorded, axis=0)[
        names.find(sample.items.ids, tree["learnt"]["ids"]) >= 0
    ]
    horizon = int(whole.max()) if len(whole) else daily_dataset.parse_span(config.data)[1]
    followers = daily_dataset.median_followers(sample)
    return {"span": (window, horizon), "followers": followers, "sample": sample}
