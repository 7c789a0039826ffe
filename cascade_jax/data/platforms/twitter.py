"""Twitter and X: API v1.1, and API v2 as twarc2's pages, flattened lines and CSV.

A retweet names the original and never the retweet that was seen, so the tree is unknown. Its
`conversation_id` is its own id. The original is often only inside it, or in a page's `includes`.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value, has_any


class Metrics(Record):
    followers_count: Value = None


class User(Record):
    id: Value = None
    id_str: Value = None
    followers_count: Value = None
    public_metrics: Metrics | None = None

    @property
    def followers(self) -> Value:
        return (self.public_metrics or self).followers_count


class Entities(Record):
    hashtags: Any = None
    urls: Any = None
    media: Any = None
    media_keys: Any = None


class Includes(Record):
    tweets: list[Tweet] | None = None
    users: list[User] | None = None


class Tweet(Record):
    """A tweet of either version, a reference to one, or a page of them."""

    id: Value = None
    id_str: Value = None  # Other programs have often rounded v1.1's `id`.
    created_at: Value = None
    lang: str | None = None
    source: str | None = None
    entities: Entities | None = None
    # v1.1
    user: User | None = None
    retweeted_status: Tweet | None = None
    quoted_status: Tweet | None = None
    in_reply_to_status_id_str: Value = None
    # v2
    author_id: Value = None
    author: User | None = None
    conversation_id: Value = None
    attachments: Entities | None = None
    referenced_tweets: list[Tweet] | None = None
    type: str | None = None
    data: list[Tweet] | Tweet | None = None
    includes: Includes | None = None
    # CSV
    retweeted: Value = msgspec.field(default=None, name="referenced_tweets.retweeted.id")
    replied_to: Value = msgspec.field(default=None, name="referenced_tweets.replied_to.id")

    @property
    def key(self) -> Value:
        return self.id_str or self.id

    def refers_to(self, how: str) -> Value:
        return next((x.id for x in self.referenced_tweets or () if x.type == how), None)

    @property
    def original(self) -> Value:
        """What it retweets."""
        inner = self.retweeted_status
        return inner.key if inner else self.retweeted or self.refers_to("retweeted")


def _as_retweet(tweet: Tweet) -> tuple[Value, Value]:
    """Its cascade and its parent. A quote or a reply begins a cascade of its own."""
    original = tweet.original
    return original or tweet.key, original


def _as_reply(tweet: Tweet) -> tuple[Value, Value] | None:
    if tweet.original:
        return None
    parent = tweet.in_reply_to_status_id_str or tweet.replied_to or tweet.refers_to("replied_to")
    top = tweet.conversation_id
    return top, parent or (top if str(top) != str(tweet.key) else None)


def _attributes(tweet: Tweet) -> dict[str, Any]:
    entities, attached = tweet.entities or Entities(), tweet.attachments or Entities()
    return {
        "lang": tweet.lang,
        "source": tweet.source and re.sub("<[^>]*>", "", tweet.source),
        "has_hashtag": has_any(entities.hashtags),
        "has_url": has_any(entities.urls),
        "has_media": has_any(entities.media) or has_any(attached.media_keys),
    }


def _rows(place: Callable[[Tweet], tuple[Value, Value] | None], line: Tweet) -> Rows:
    listed = line.data if isinstance(line.data, list) else [line.data or line]
    if not (listed and listed[0].key):
        yield "notices, errors and empty pages"
        return
    includes = line.includes or Includes()
    users = {x.id: x for x in includes.users or ()}
    pending = [*((x, False) for x in listed), *((x, True) for x in includes.tweets or ())]
    for tweet, copied in pending:
        inner = (tweet.retweeted_status, tweet.quoted_status, *(tweet.referenced_tweets or ()))
        pending += [(x, True) for x in inner if x and x.created_at]
        if (links := place(tweet)) is None:
            yield "retweets"
            continue
        author = tweet.user or tweet.author or users.get(tweet.author_id) or User()
        user, (cascade, parent) = tweet.author_id or author.id_str or author.id, links
        attributes = None if parent else _attributes(tweet)
        yield Post(
            cascade, tweet.key, parent, user, tweet.created_at, author.followers, attributes, copied
        )


REPLIES = Platform(
    name="Twitter",
    event="reply",
    meaning="a reply in a conversation",
    shape="tree",
    read=functools.partial(records.read, kind=Tweet, rows=functools.partial(_rows, _as_reply)),
)
RETWEETS = Platform(
    name="Twitter",
    event="retweet",
    meaning="a retweet of a tweet",
    shape="star",
    read=functools.partial(records.read, kind=Tweet, rows=functools.partial(_rows, _as_retweet)),
    signs=(
        "id_str,user,created_at",
        "id,author_id,conversation_id",
        "id,author_id,referenced_tweets",
        "data,includes",
        "meta.result_count",
        "__twarc.version",
    ),
    asides=("limit", "delete", "errors"),
    otherwise=REPLIES,
    misleading="conversation_id",
)
