"""Hacker News: Firebase's items, the BigQuery table, and Algolia's hits and nested items.

Only Algolia names a comment's story. Elsewhere it is found at the top of the chain.
"""

import re
from typing import Any

import msgspec

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value

_KINDS = ("comment", "pollopt", "job", "poll", "story")
_HOST = re.compile(r"\w+://(?:www\.)?([^/:?#]+)")


class Item(Record):
    id: Value = None
    type: str | None = None
    title: Value = None
    url: str | None = None
    by: Value = None
    time: Value = None
    parent: Value = None
    # Algolia
    object_id: Value = msgspec.field(default=None, name="objectID")
    tags: list[str] | str | None = msgspec.field(default=None, name="_tags")
    author: Value = None
    created_at_i: Value = None
    parent_id: Value = None
    story_id: Value = None
    hits: list[Item] | None = None
    children: list[Item | int] | str | None = None

    @property
    def kind(self) -> str:
        tags = re.findall(r"\w+", self.tags) if isinstance(self.tags, str) else self.tags or ()
        usual = "comment" if self.parent or self.parent_id else "story"
        return next((x for x in (self.type, *tags) if x in _KINDS), usual)


def _attributes(story: Item) -> dict[str, Any]:
    host, opening = _HOST.match(story.url or ""), re.match("(Ask|Show) HN", str(story.title))
    return {"type": opening[0] if opening else story.kind, "host": host and host[1].lower()}


def _rows(record: Item) -> Rows:
    pending = [record] if record.hits is None else record.hits
    for item in pending:
        pending += [x for x in item.children or () if isinstance(x, Item)]
        post, kind = item.object_id or item.id, item.kind
        user, time = item.by or item.author, item.time or item.created_at_i
        parent = item.parent or item.parent_id or item.story_id
        if kind in ("pollopt", "job"):
            yield "jobs and options of polls"
        elif not (post and time) or (kind == "comment" and not parent):
            yield "items without a time or a place"
        elif kind == "comment":
            yield Post(item.story_id, post, parent, user, time)
        else:
            yield Post(post, post, None, user, time, None, _attributes(item))


COMMENTS = Platform(
    name="Hacker News",
    event="comment",
    meaning="a comment on a story",
    shape="tree",
    read=records.Reader(Item, _rows),
    signs=("id,type,time,by", "objectID,created_at_i", "id,created_at_i,children", "hits,nbHits"),
    asides=("id,type,time",),
)
