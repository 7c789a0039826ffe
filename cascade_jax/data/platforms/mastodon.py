"""Mastodon: boosts from timelines, and replies from a status's context.

An `id` belongs to one server, so statuses are matched by `uri` and accounts by `url`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value, has_any
from cascade_jax.data.tabular import arrow, ids
from cascade_jax.data.tabular.inputs import Part


class Account(Record):
    id: Value = None
    acct: Value = None
    url: str | None = None
    followers_count: Value = None


class Status(Record):
    """Or a context of one."""

    id: Value = None
    uri: str | None = None
    created_at: Value = None
    account: Account | None = None
    reblog: Status | None = None
    in_reply_to_id: Value = None
    language: str | None = None
    visibility: str | None = None
    media_attachments: Any = None
    ancestors: list[Status] | None = None
    descendants: list[Status] | None = None

    def row(self, cascade: Value, post: Value, parent: Value, *, copied: bool = False) -> Post:
        account, attributes = self.account or Account(), None
        if parent is None:
            media = has_any(self.media_attachments)
            attributes = {"lang": self.language, "visibility": self.visibility, "has_media": media}
        user, followers = account.url or account.acct or account.id, account.followers_count
        return Post(cascade, post, parent, user, self.created_at, followers, attributes, copied)


def _boost_rows(status: Status) -> Rows:
    if not status.id:
        yield "errors"
    elif original := status.reblog:
        post = original.uri or original.id
        yield original.row(original.id, post, None, copied=True)
        yield status.row(original.id, status.uri or status.id, post)
    else:
        yield status.row(status.id, status.uri or status.id, None)


def _read_boosts(parts: Sequence[Part]) -> Export:
    """A status is named by the first id that it has, or by its `uri` if another has that too."""
    export = records.Reader(Status, _boost_rows)(parts)
    if len(export.table):
        columns = export.table.columns
        texts = {x: ids.as_text(columns[x]) for x in ("post", "parent_post", "cascade")}
        uris, (original,) = arrow.encode(pc.coalesce(texts["parent_post"], texts["post"]))
        names = texts["cascade"].take(np.unique(original, return_index=True)[1])
        _, (name,) = arrow.encode(names)
        names = pc.if_else(np.bincount(name)[name] > 1, uris, names)
        columns["cascade"] = dataclasses.replace(columns["cascade"], values=names.take(original))
    return export


def _context_rows(context: Status) -> Rows:
    """A context lacks the status that was asked about, so replies to that hang from the root."""
    listed = [*(context.ancestors or ()), *(context.descendants or ())]
    if context.id:  # That status, from a file of its own.
        yield context.row(None, context.id, context.in_reply_to_id)
    elif not listed:
        yield "errors and empty contexts"
    present = {x.id for x in listed}
    for status in listed:
        root = listed[0].id if context.ancestors else listed[0].in_reply_to_id
        parent = status.in_reply_to_id
        parent = None if status.id == root else parent if parent in present else root
        yield status.row(None, status.id, parent)


_STATUS = ("id,created_at,account,reblog", "id,created_at,account,in_reply_to_id")
BOOSTS = Platform(
    name="Mastodon",
    event="boost",
    meaning="a boost of a status",
    shape="star",
    read=_read_boosts,
    signs=_STATUS,
    asides=("error",),
)
REPLIES = Platform(
    name="Mastodon context",
    event="reply",
    meaning="a reply in a thread",
    shape="tree",
    read=records.Reader(Status, _context_rows),
    signs=("ancestors,descendants",),
    asides=(*_STATUS, "error"),
)
