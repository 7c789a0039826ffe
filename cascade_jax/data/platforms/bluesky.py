"""Bluesky: reposts from Jetstream, and replies from `getPostThread`.

Times are the server's. A record's own `createdAt` is whatever its client said.
"""

from typing import Any

import msgspec

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value

_POST, _REPOST = "app.bsky.feed.post", "app.bsky.feed.repost"
_Other = list | str | float | bool | None  # Anybody may define a collection, with any keys.


class Link(Record):
    uri: Any = None
    type: Any = msgspec.field(default=None, name="$type")


class Reply(Record):
    root: Link | _Other = None
    parent: Link | _Other = None


class Content(Record):
    subject: Link | _Other = None
    via: Link | _Other = None
    reply: Reply | _Other = None
    embed: Link | _Other = None
    langs: Any = None


class Commit(Record):
    operation: str | None = None
    collection: str | None = None
    rkey: Value = None
    record: Content | None = None


class Message(Commit):
    """A newer version of the stream has its commit's keys here, and a date-time."""

    did: str | None = None
    time_us: Value = None
    time: Value = None
    commit: Commit | None = None


class Author(Record):
    did: str | None = None


class View(Record):
    uri: str | None = None
    author: Author | None = None
    record: Content | None = None
    indexed_at: str | None = msgspec.field(default=None, name="indexedAt")


class Node(Record):
    thread: Node | None = None
    post: View | None = None
    parent: Node | None = None
    replies: list[Node] | None = None


def _uri(link: object) -> str | None:
    return link.uri if isinstance(link, Link) and isinstance(link.uri, str) else None


def _attributes(post: Content) -> dict[str, Any]:
    language = post.langs[0] if post.langs and isinstance(post.langs, list) else None
    embed = post.embed.type if isinstance(post.embed, Link) else None
    return {"lang": language and str(language), "embed": embed and str(embed)}


def _stream_rows(message: Message) -> Rows:
    commit = message.commit or message
    if commit.operation != "create" or commit.collection not in (_POST, _REPOST):
        yield "likes, follows, deletions and the like"
        return
    uri, time = (
        f"at://{message.did}/{commit.collection}/{commit.rkey}",
        message.time_us or message.time,
    )
    content = commit.record or Content()
    if commit.collection == _POST:
        yield Post(uri, uri, None, message.did, time, None, _attributes(content))
    elif original := _uri(content.subject):
        yield Post(original, uri, _uri(content.via) or original, message.did, time)
    else:
        yield "reposts of nothing"


def _thread_rows(answer: Node) -> Rows:
    pending = [answer.thread or answer]
    for node in pending:
        pending += filter(None, [node.parent, *(node.replies or ())])
        if not ((post := node.post) and post.indexed_at):
            yield "blocked and absent posts"
            continue
        user, content = (post.author or Author()).did, post.record or Content()
        if isinstance(reply := content.reply, Reply):
            yield Post(_uri(reply.root), post.uri, _uri(reply.parent), user, post.indexed_at)
        else:
            yield Post(post.uri, post.uri, None, user, post.indexed_at, None, _attributes(content))


REPOSTS = Platform(
    name="Bluesky Jetstream",
    event="repost",
    meaning="a repost of a post",
    shape="tree",
    read=records.Reader(Message, _stream_rows),
    signs=("did,time_us,kind", "did,time,collection,operation,rkey"),
)
REPLIES = Platform(
    name="Bluesky thread",
    event="reply",
    meaning="a reply in a thread",
    shape="tree",
    read=records.Reader(Node, _thread_rows),
    signs=("thread.post.uri", "thread.notFound", "thread.blocked"),
    asides=("error",),
)
