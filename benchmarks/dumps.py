"""Invented dumps of Reddit and Twitter, which are mostly text and fields that nothing needs."""

import collections
import csv
import datetime
import io
import json
import random
from collections.abc import Callable
from compression import zstd
from typing import Any, NamedTuple

import numpy as np
import polars as pl

_WORDS = [
    "the",
    "a",
    "of",
    "kite",
    "wind",
    "I",
    "you",
    "really",
    "über",
    "naïve",
    "“so”",
    "it's",
    '"quoted",',
    "line\n🪁",
    "https://example.org/a",
]


class Post(NamedTuple):
    number: int
    user: int
    time: int
    text: str
    parent: Post | None
    root: Post | None


def _unused(count):
    return {f"unused_field_{i}": [None, False, 12, "value"][i % 4] for i in range(count)}


_FEW, _MANY = _unused(8), _unused(24)


def _base36(post):
    return np.base_repr(36**6 * 19 + post.number, 36).lower()


def reddit(post, unused=_MANY):
    own = {"id": _base36(post), "author": f"user_{post.user}", "created_utc": post.time} | unused
    if post.root is None:
        return own | {"title": post.text[:80], "selftext": post.text, "subreddit": "kites"}
    parent = f"t{3 if post.parent is post.root else 1}_{_base36(post.parent)}"
    return own | {"link_id": f"t3_{_base36(post.root)}", "parent_id": parent, "body": post.text}


def _tweet_id(post):
    return str(1_720_000_000_000_000_000 + post.number)


def _moment(post, spelling):
    return datetime.datetime.fromtimestamp(post.time, datetime.UTC).strftime(spelling)


def twitter(post):
    user = {"id_str": str(post.user), "followers_count": post.user % 999, "description": post.text}
    own = {"id_str": _tweet_id(post), "created_at": _moment(post, "%a %b %d %T +0000 %Y")}
    own |= {"text": post.text[:280], "lang": "en", "user": user | _MANY} | _FEW
    return own | ({"retweeted_status": twitter(post.root)} if post.root else {})


def twarc_csv(post):
    return {
        "id": _tweet_id(post),
        "conversation_id": _tweet_id(post),
        "referenced_tweets.retweeted.id": post.root and _tweet_id(post.root),
        "author_id": post.user,
        "created_at": _moment(post, "%FT%T.000Z"),
        "text": post.text[:280],
        "author.description": post.text,
        "author.public_metrics.followers_count": post.user % 999,
    } | _MANY


class Kind(NamedTuple):
    record: Callable[[Post], dict[str, Any]]
    fields: dict[str, Any] | None = None  # What polars reads of it.


_THING = dict.fromkeys(["id", "author", "link_id", "parent_id"], pl.String) | {
    "created_utc": pl.Int64
}
_USER = pl.Struct({"id_str": pl.String, "followers_count": pl.Int64})
_TWEET = {"id_str": pl.String, "created_at": pl.String, "user": _USER}
KINDS = {
    "reddit.jsonl": Kind(reddit, _THING),
    "reddit.zst": Kind(reddit),
    "reddit_slim.jsonl": Kind(lambda post: reddit(post, {}), _THING),
    "twitter.jsonl": Kind(twitter, _TWEET | {"retweeted_status": pl.Struct(_TWEET)}),
    "twarc.csv": Kind(twarc_csv),
}


def write(path, megabytes):
    """Writes the dump that the path names, until it has that size unpacked. Returns its rows."""
    kind, chance = KINDS[path.rpartition("/")[2]], random.Random(0)
    texts = [" ".join(chance.choices(_WORDS, k=chance.randrange(5, 100))) for _ in range(10_000)]
    recent, size, count = collections.deque(maxlen=2000), 0, 0
    window = {zstd.CompressionParameter.window_log: 31}
    with (
        zstd.open(path, "wb", options=window) if path.endswith(".zst") else open(path, "wb") as file
    ):
        while size < megabytes * 1e6:
            count += 1
            parent = chance.choice(recent) if recent and chance.random() < 0.9 else None
            own = count, chance.randrange(10**6), 1_700_000_000 + count // 3, chance.choice(texts)
            recent.append(post := Post(*own, parent, parent and (parent.root or parent)))
            record, text = kind.record(post), io.StringIO()
            if path.endswith(".csv"):
                csv.writer(text).writerows([record.keys(), record.values()][count > 1 :])
            else:
                print(json.dumps(record, ensure_ascii=False), file=text)
            size += file.write(text.getvalue().encode())
    return count
