"""Twitter and X: API v1.1, and API v2 as twarc2's pages, flattened lines and CSV.

A retweet names the original and never the retweet that was seen, so the tree is unknown. Its
`conversation_id` is its own id. The original is often only inside it, or in a page's `includes`.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value, has_any
from cascade_jax.data.tabular import times


class Metrics(Record):
    followers_count: Value = None


class User(Record):
    id: Value = None
    id_str: Value = None
    followers_count: Value = None
    public_metrics: Metrics | None = None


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
    statuses: list[Tweet] | None = None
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

    def refers_to(self, how: str) -> Value:
        for other in self.referenced_tweets or ():
            if other.type == how:
                return other.id
        return None


_NOBODY, _TAG = User(), re.compile("<[^>]*>")


def _attributes(tweet: Tweet) -> dict[str, Any]:
    entities, attached = tweet.entities or Entities(), tweet.attachments or Entities()
    return {
        "lang": tweet.lang,
        "source": tweet.source and _TAG.sub("", tweet.source),
        "has_hashtag": has_any(entities.hashtags),
        "has_url": has_any(entities.urls),
        "has_media": has_any(entities.media) or has_any(attached.media_keys),
    }


def _time_in(key: Value) -> str | None:
    """API v2 gives `created_at` only if asked, but an id since late 2010 holds its time."""
    if not re.fullmatch(r"\d{15,19}", str(key)):
        return None
    return times.format_date_time(((int(str(key)) >> 22) + 1288834974657) // 1000)


def _tweet_rows(tweet: Tweet, users: Mapping[Value, User], replies: bool, copied: bool) -> Rows:
    """Of a tweet and those inside it. Among retweets, a quote or a reply begins its own cascade."""
    key, inner = tweet.id_str or tweet.id, tweet.retweeted_status
    parent = (
        (inner.id_str or inner.id) if inner else tweet.retweeted or tweet.refers_to("retweeted")
    )
    cascade = parent or key
    if replies and parent:
        yield "retweets"
    else:
        if replies:
            cascade = tweet.conversation_id
            parent = tweet.in_reply_to_status_id_str or tweet.replied_to
            parent = (
                parent or tweet.refers_to("replied_to") or (cascade if cascade != key else None)
            )
        author = tweet.user or tweet.author or users.get(tweet.author_id) or _NOBODY
        user = tweet.author_id or author.id_str or author.id
        followers = (author.public_metrics or author).followers_count
        attributes = None if parent else _attributes(tweet)
        yield Post(
            cascade,
            key,
            parent,
            user,
            tweet.created_at or _time_in(key),
            followers,
            attributes,
            copied,
        )
    for other in (inner, tweet.quoted_status, *(tweet.referenced_tweets or ())):
        if other and other.created_at:
            yield from _tweet_rows(other, users, replies, True)


def _rows(replies: bool, line: Tweet) -> Rows:
    if line.id_str or line.id:
        return _tweet_rows(line, {}, replies, False)
    if not (found := line.data or line.statuses):
        return iter(["notices, errors and empty pages"])
    includes = line.includes or Includes()
    users = {x.id: x for x in includes.users or ()}
    listed = {
        False: found if isinstance(found, list) else [found],
        True: includes.tweets,
    }
    return (*_tweet_rows(x, users, replies, y) for y, own in listed.items() for x in own or ())


REPLIES = Platform(
    name="Twitter",
    event="reply",
    meaning="a reply in a conversation",
    shape="tree",
    read=records.Reader(Tweet, functools.partial(_rows, True)),
)
RETWEETS = Platform(
    name="Twitter",
    event="retweet",
    meaning="a retweet of a tweet",
    shape="star",
    read=records.Reader(Tweet, functools.partial(_rows, False)),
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
