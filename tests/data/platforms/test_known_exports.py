"""Small exports whose right results were worked out elsewhere, through the `describe` command.

`$CASCADE_JAX_CASES` is their folder, and its `expected.json` has the results by file name.
"""

import json
import os
import pathlib

import numpy as np
import pandas as pd
import pytest
from builders import listed

from cascade_jax.data.daily.reading import read_series
from cascade_jax.data.events.reading import read_events

FOLDER = pathlib.Path(os.environ.get("CASCADE_JAX_CASES", "")).resolve()
CASES = json.loads(x.read_text()) if (x := FOLDER / "expected.json").exists() else {}
# Where a refusal that names this is right too.
REFUSED = {"split_rows.csv": "country_code", "parent_is_post.csv": "parent_post"}
ABSENT = pytest.param("", marks=pytest.mark.skip(reason="needs $CASCADE_JAX_CASES"))


@pytest.mark.parametrize("name", list(CASES) or [ABSENT])
def test_known_export(name, command):
    case, path = CASES[name], FOLDER / name
    fields = dict(flag.removeprefix("--").split("=", 1) for flag in case.get("flags", []))
    ages = [f"--{x}={case[x]}" for x in ("window", "horizon") if x in case]
    line = ["describe", f"--input={path}", "--output=out.parquet", *ages, *case.get("flags", [])]
    if mention := case.get("error_mentions", REFUSED.get(name)):
        assert mention in command(line, status=1)
        return
    command(line)
    table = pd.read_parquet("out.parquet")
    rows = table.set_index(table.columns[0]).to_dict("index")
    assert rows.keys() == case.get("cascades", case.get("items")).keys()
    for key, expected in case.get("cascades", {}).items():
        assert {x: rows[key][x] for x in expected} == expected
    for column, field in (("status", "statuses"), ("start", "starts")):
        assert {x: rows[x][column] for x in case.get(field, {})} == case.get(field, {})
    for key, expected in case.get("parents", {}).items():
        parents = {user: parent for user, _, parent in listed(read_events(path, **fields))[key]}
        assert expected.items() <= parents.items()
    if "items" in case:
        series = read_series(path, **fields)
        for key, views in zip(rows, np.split(series.views, series.offsets[1:-1]), strict=True):
            first_day, expected = case["items"][key].values()
            assert views.tolist() == expected
            assert list(rows[key].values()) == [first_day, len(expected), 0, sum(expected)]
