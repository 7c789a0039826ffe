"""Wikimedia's pageviews: an answer for each article, which leaves out the days without views."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from cascade_jax.data.platforms.interface import Export, Platform, read_those_with
from cascade_jax.data.tabular import ids, tables
from cascade_jax.data.tabular.inputs import Part

_NAMES = {"item": ["article"], "day": ["timestamp"]}
_NAMES |= {x: [x] for x in ("views", "project", "granularity")}


def _read(parts: Sequence[Part]) -> Export:
    table, absent = read_those_with(parts, tables.Wanted(_NAMES, list(_NAMES)))
    columns = table.columns
    step, project = columns.pop("granularity"), ids.as_text(columns.pop("project"))
    step.require(step.matches("daily"), "is not daily. Ask the API for daily views.")
    day = pc.utf8_slice_codeunits(ids.as_text(columns["day"]), 0, 8)  # Less the hour, which is 00.
    columns["day"] = dataclasses.replace(columns["day"], values=day)
    if len(pc.unique(project)) > 1:
        names = pc.binary_join_element_wise(project, ids.as_text(columns["item"]), "/")
        columns["item"] = dataclasses.replace(columns["item"], values=names)
    return Export(table, {"answers without data": absent + np.count_nonzero(~table.filled)})


PAGEVIEWS = Platform(
    name="Wikimedia pageviews",
    event="view",
    meaning="an article's views",
    shape="daily",
    read=_read,
    signs=("project,article,granularity,timestamp,views", "title,method,detail,uri"),
    asides=("title,detail", "items"),
    zeros="zero",
)
