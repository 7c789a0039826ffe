"""Reddit's submissions and comments, as Pushshift, Arctic Shift and PRAW give them.

The two kinds are numbered apart, so a submission's id keeps its prefix as a post.
"""

import numpy as np

from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.platforms.records import Post, Record, Rows, Value, flag

_OF_SUBMISSIONS = ("subreddit", "selftext", "num_comments")


class Thing(Record):
    id: Value = None
    author: Value = None
    created_utc: Value = None
    link_id: Value = None
    parent_id: Value = None
    title: Value = None
    subreddit: Value = None
    domain: str | None = None
    is_self: bool | Value = None
    over_18: bool | Value = None
    data: list[Thing] | None = None  # An answer of the search API.


def _parent(comment: Thing, submission: str) -> str:
    parent = str(comment.parent_id or submission)
    if parent[2:3] == "_":
        return parent.removeprefix("t1_")
    # The API of 2022 and 2023 wrote the parent's base-36 id in base 10.
    is_number = not isinstance(comment.parent_id, str) or len(parent) > len(str(comment.id)) + 1
    if is_number and (digits := parent.removesuffix(".0")).isdecimal() and comment.parent_id:
        parent = np.base_repr(int(digits), 36).lower()
    return f"t3_{parent}" if parent == submission else parent


def _rows(thing: Thing) -> Rows:
    if thing.link_id:
        submission = str(thing.link_id).removeprefix("t3_")
        post = thing.id and str(thing.id).removeprefix("t1_")
        yield Post(submission, post, _parent(thing, submission), thing.author, thing.created_utc)
    elif thing.id and thing.title is not None:
        submission = str(thing.id).removeprefix("t3_")
        attributes = {
            "subreddit": thing.subreddit and str(thing.subreddit),
            "domain": thing.domain,
            "is_self": flag(thing.is_self),
            "over_18": flag(thing.over_18),
        }
        post = f"t3_{submission}"
        yield Post(submission, post, None, thing.author, thing.created_utc, None, attributes)
    elif thing.data:
        yield from (*_rows(x) for x in thing.data)
    else:
        yield "records that are no submission or comment"


COMMENTS = Platform(
    name="Reddit",
    event="comment",
    meaning="a comment on a submission",
    shape="tree",
    read=records.Reader(Thing, _rows),
    signs=("id,link_id,created_utc", *(f"id,title,created_utc,{x}" for x in _OF_SUBMISSIONS)),
    asides=("id,title,created_utc",),
    misleading="link_id",
    rootless="holds comments alone, so no thread has its start. Add the submissions: repeat "
    "--input, or name both files by their folder or a pattern.",
)
