"""One history of posts, written as each platform would export it."""

import datetime
import json
import random
from typing import NamedTuple

import numpy as np
import pandas as pd

BEGAN = 1_700_000_000
TEXT = 'a "quote", a\nline break, \u2028, \\ and 🪁'


class Act(NamedTuple):
    """A post. Its `root` is itself if it has no `parent`."""

    number: int
    root: int
    parent: int | None
    user: int
    time: int


def history(seed, size=40, roots=0.2, step=900):
    chance, acts = random.Random(seed), []
    for number in range(1, size + 1):
        parent = None if number == 1 or chance.random() < roots else chance.choice(acts[-30:])
        time = BEGAN + number * step + chance.randrange(step)
        root, above = (parent.root, parent.number) if parent else (number, None)
        acts.append(Act(number, root, above, chance.randrange(1, size // 2 + 2), time))
    return acts


def by_loop(acts, window=3600, horizon=86400):
    """Each root's number, to its (observed, growth)."""
    found = {}
    for root in (x for x in acts if x.parent is None):
        own = [x for x in acts if x.root == root.number]
        ages = {x.user: x.time - root.time for x in reversed(own)}.values()
        found[root.number] = sum(x < window for x in ages), sum(window <= x < horizon for x in ages)
    return found


def iso(act):
    return datetime.datetime.fromtimestamp(act.time, datetime.UTC).strftime("%FT%T.000Z")


def lines(records):
    return "".join(json.dumps(x, ensure_ascii=False) + "\n" for x in records)


def as_csv(records):
    return pd.json_normalize(records).convert_dtypes().to_csv(index=False)


def tweet_id(number):
    return str(1_720_000_000_000_000_001 + number)


def twitter_v1(acts):
    def tweet(act):
        moment = datetime.datetime.fromtimestamp(act.time, datetime.UTC)
        return {
            "created_at": moment.strftime("%a %b %d %T +0000 %Y"),
            "id": float(tweet_id(act.number)),
            "id_str": tweet_id(act.number),
            "text": TEXT,
            "lang": "en",
            "retweet_count": 99,
            "user": {"id_str": str(act.user), "followers_count": act.user * 10},
        } | ({"retweeted_status": tweet(acts[act.root - 1])} if act.parent else {})

    return [tweet(x) for x in acts]


def _v2(act):
    own = {"id": tweet_id(act.number), "conversation_id": tweet_id(act.number), "text": TEXT}
    own |= {"author_id": str(act.user), "created_at": iso(act), "lang": "en"}
    original = {"type": "retweeted", "id": tweet_id(act.root)}
    return own | ({"referenced_tweets": [original]} if act.parent else {})


def _author(act):
    return {"id": str(act.user), "public_metrics": {"followers_count": act.user * 10}}


def twarc_pages(acts):
    def page(some):
        roots = [acts[x.root - 1] for x in some]
        includes = {"tweets": list(map(_v2, roots)), "users": list(map(_author, some + roots))}
        return {"data": list(map(_v2, some)), "includes": includes, "meta": {"result_count": 9}}

    return [page(acts[i : i + 9]) for i in range(0, len(acts), 7)]


def twarc_flat(acts):
    def tweet(act):
        own = _v2(act) | {"author": _author(act)}
        for original in own.get("referenced_tweets", []):
            original |= tweet(acts[act.root - 1])
        return own

    return [tweet(x) for x in acts]


def twarc_csv(acts):
    rows = twarc_flat(acts)
    for row in rows:
        row["referenced_tweets.retweeted.id"] = row.pop("referenced_tweets", [{}])[0].get("id")
    return rows


def twitter_conversations(acts):
    def tweet(act):
        above = [{"type": "replied_to", "id": tweet_id(act.parent)}] if act.parent else None
        return _v2(act) | {"conversation_id": tweet_id(act.root), "referenced_tweets": above}

    return [tweet(x) for x in acts]


def base36(number):
    return np.base_repr(36**6 * 19 + number, 36).lower()


def reddit(acts, *, in_base_10=False):
    def thing(act):
        own = {"id": base36(act.number), "author": f"u{act.user}", "subreddit": "kites"}
        own["created_utc"] = str(act.time) if act.number % 2 else float(act.time)
        if act.parent is None:
            return own | {"title": TEXT, "num_comments": 99, "is_self": True, "score": 9}
        is_top = act.parent == act.root
        parent = f"t{3 if is_top else 1}_{base36(act.parent)}"
        if in_base_10:
            parent = None if is_top else int(base36(act.parent), 36)
        return own | {"link_id": f"t3_{base36(act.root)}", "parent_id": parent, "body": TEXT}

    return [thing(x) for x in acts]


def firebase(acts):
    def item(act):
        own = {"id": act.number, "by": f"u{act.user}", "time": act.time}
        story = {"type": "story", "title": "Ask HN: " + TEXT, "url": "https://www.example.org/a"}
        return own | ({"type": "comment", "parent": act.parent} if act.parent else story)

    return [item(x) for x in acts]


def algolia_hits(acts):
    def hit(act):
        own = {"objectID": str(act.number), "author": f"u{act.user}", "created_at_i": act.time}
        comment = {"_tags": ["comment"], "parent_id": act.parent, "story_id": act.root}
        return own | (comment if act.parent else {"_tags": ["story"], "title": TEXT})

    return [{"hits": [hit(x) for x in reversed(acts)], "nbHits": len(acts)}]


def algolia_items(acts):
    def item(act):
        own = {"id": act.number, "author": f"u{act.user}", "created_at_i": act.time}
        own |= {"type": "comment" if act.parent else "story", "parent_id": act.parent}
        return own | {"children": [item(x) for x in acts if x.parent == act.number]}

    return [item(x) for x in acts if x.parent is None]


def at_uri(act, collection="post"):
    return f"at://did:plc:{act.user}/app.bsky.feed.{collection}/{act.number}"


def jetstream(acts, *, flat=False):
    def message(act):
        record = {"createdAt": "2001-01-01T00:00:00Z", "text": TEXT, "langs": ["en"]}
        if act.parent:
            record = {"subject": {"uri": at_uri(acts[act.root - 1])}}
            if act.parent != act.root:
                record["via"] = {"uri": at_uri(acts[act.parent - 1], "repost")}
        commit = {"collection": f"app.bsky.feed.{'repost' if act.parent else 'post'}"}
        commit |= {"operation": "create", "rkey": str(act.number), "record": record}
        clock = {"time_us": act.time * 10**6, "kind": "commit", "commit": commit}
        return {"did": f"did:plc:{act.user}"} | (commit | {"time": iso(act)} if flat else clock)

    return [message(x) for x in acts]


def bluesky_threads(acts):
    """Each is asked for at its last reply, with the rest of the thread above that."""

    def view(act):
        links = {"root": act.root, "parent": act.parent or 1}
        reply = {name: {"uri": at_uri(acts[x - 1])} for name, x in links.items()}
        own = {"uri": at_uri(act), "author": {"did": f"did:plc:{act.user}"}, "repostCount": 99}
        return own | {"indexedAt": iso(act), "record": {"reply": reply} if act.parent else {}}

    def node(act):
        return {"post": view(act), "replies": [node(x) for x in acts if x.parent == act.number]}

    lasts = {x.root: x for x in acts}
    return [{"thread": {"post": view(y), "parent": node(acts[x - 1])}} for x, y in lasts.items()]


def _status(act, server):
    account = {"id": f"{server}{act.user}", "url": f"https://a.example/@u{act.user}"}
    own = {"id": f"{server}{act.number}", "uri": f"https://a.example/{act.number}"}
    return own | {"created_at": iso(act), "account": account, "content": TEXT, "language": "en"}


def mastodon_timeline(acts, server=""):
    def status(act):
        original = status(acts[act.root - 1]) if act.parent else None
        return _status(act, server) | {"reblog": original}

    return [status(x) for x in acts]


def mastodon_contexts(acts):
    """A context of each root, and the root from a request of its own."""

    def status(act):
        return _status(act, "") | {"in_reply_to_id": act.parent and str(act.parent)}

    roots = [x for x in acts if x.parent is None]
    below = ([status(y) for y in acts if y.parent and y.root == x.number] for x in roots)
    return [*({"ancestors": [], "descendants": x} for x in below), *map(status, roots)]


def gh_archive(acts):
    def event(act):
        own = {"id": str(act.number), "actor": {"id": act.user}, "created_at": iso(act)}
        own["repo"] = {"id": act.root, "name": f"renamed/{act.number}"}
        creation = {"type": "CreateEvent", "payload": {"ref_type": "repository"}}
        return own | ({"type": "WatchEvent", "payload": {}} if act.parent else creation)

    return [event(x) for x in acts]
