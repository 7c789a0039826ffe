"""Stars on GitHub: from GH Archive, or from the list of one repository's stargazers."""

import dataclasses
import pathlib
import re
from collections.abc import Sequence

import pyarrow as pa

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value
from cascade_jax.data.tabular import sources, streams, tables
from cascade_jax.data.tabular.inputs import Part


class Entity(Record):
    id: Value = None  # Names change.


class Payload(Record):
    ref_type: str | None = None


class Event(Record):
    id: Value = None
    type: str | None = None
    actor: Entity | None = None
    repo: Entity | None = None
    payload: Payload | str | None = None  # BigQuery has it as text.
    created_at: Value = None


def _is_repository(payload: Payload | str | None) -> bool:
    if isinstance(payload, str):
        return bool(re.search(r"""["']ref_type["']: ?["']repository["']""", payload))
    return payload is not None and payload.ref_type == "repository"


def _rows(event: Event) -> Rows:
    repo, user = (event.repo or Entity()).id, (event.actor or Entity()).id
    if event.type == "WatchEvent" and repo:
        yield Post(repo, event.id, "repository", user, event.created_at)
    elif event.type == "CreateEvent" and _is_repository(event.payload):
        yield Post(repo, event.id, None, user, event.created_at)
    else:
        yield "pushes, forks and the like"


def _read_stargazers(parts: Sequence[Part]) -> Export:
    """The list does not name its repository, so each file is a cascade of its own name."""
    wanted, read = (
        tables.Wanted({"time": ["starred_at"], "user": ["user.id", "user.login"]}, ["time"]),
        [],
    )
    for part in parts:
        columns = tables.read_table(part, wanted).columns
        name = pathlib.PurePath(tables.label_of([part], "repository"))
        name = name.with_suffix("") if name.suffix in streams.UNPACKERS else name
        same = {"cascade": name.stem, "post": None, "parent_post": "repository"}
        time = columns["time"]
        read.append(
            columns
            | {
                x: dataclasses.replace(time, name=x, values=pa.repeat(y, len(time)))
                for x, y in same.items()
            }
        )
    return Export(tables.Table(sources.stacked(read), tables.label_of(parts)))


STARS = Platform(
    name="GH Archive",
    event="star",
    meaning="a star on a repository",
    shape="star",
    read=records.Reader(Event, _rows),
    signs=("type,actor,repo,created_at",),
)
STARGAZERS = Platform(
    name="GitHub stargazers",
    event="star",
    meaning="a star on the repository that names the file",
    shape="star",
    read=_read_stargazers,
    signs=("starred_at,user",),
    rootless="does not say when its repository was created. Give a table of `cascade,start` as "
    "--items (data.items in a config), with the file's name, less its suffix, as the cascade.",
)
