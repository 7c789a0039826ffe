"""Who took each row of an event table from whom: its users, its posts and the links between them.

A post counts once, a placeholder is nobody, links between posts are enough to find the cascade, and
links that match nothing are a mistake. `counting` applies the other rules of
docs/reference/formats.md.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.events import ANONYMOUS, counting
from cascade_jax.data.events.counting import Rows
from cascade_jax.data.messages import IN_COLUMNS, report_count
from cascade_jax.data.ragged import argsort
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import arrow, ids
from cascade_jax.data.tabular.sources import EMPTY, Column
from cascade_jax.errors import UserError

_REDDIT_KIND = r"t[13]_"  # It begins `parent_id`, and not `id`.
_SAMPLE_CASCADES, _SAMPLE_LINKS = 1000, 5000
_LEAST_FOUND = 0.05  # The share of links that ids of the wrong kind may match by chance.


def read_rows(
    columns: dict[str, Column],
    time: np.ndarray,
    followers: np.ndarray | None,
    whole: Whole,
    *,
    started: bool,
    mapped: bool = False,
) -> tuple[Rows, np.ndarray]:
    """Reads the columns of ids. They are popped, so that their text is freed once it is read.

    Args:
        time: [table rows], like `followers`.
        started: Whether each cascade's start is stated, so that it needs no root row.
        mapped: Whether a platform's reader made the table, so that its links need no check.

    Returns:
        A row for each post, and the cascade of every row of the table [table rows].
    """
    names, cascade = None, np.zeros(len(time), np.int32)
    if "cascade" in columns:
        names, cascade = ids.read_ids(columns.pop("cascade"))
    lone_rows = names is None or whole.all("each row is a cascade", len(names) == len(time))
    link = "parent_post" if mapped else _link_column(columns, whole, lone_rows=lone_rows)
    where = columns["post"].where if "post" in columns else str
    nothing = pa.nulls(len(time))
    texts: dict[str, arrow.Values] = {
        x: ids.as_text(columns.pop(x)) for x in ("user", "post") if x in columns
    }
    parent_of = {"user": nothing, "post": nothing}
    if mapped:
        parent_of["post"] = ids.as_text(columns.pop(link))
    elif link:
        target, parents = _match(columns.pop(link), texts, cascade, whole, started=started)
        parent_of[target] = parents
        del parents
    by_post = parent_of["post"] is not nothing

    users, (user, parent) = arrow.encode(
        texts.pop("user", nothing), parent_of.pop("user"), sort=True
    )
    is_root, nobody = parent < 0, ids.is_placeholder(users, user, cascade, whole, "user")
    user, parent = (np.where(nobody[x], np.int32(ANONYMOUS), x) for x in (user, parent))
    kept: np.ndarray | slice = slice(None)
    if "post" in texts:
        anonymous = user == ANONYMOUS
        posts, (post, parent_post) = arrow.encode(
            texts.pop("post"), parent_of.pop("post"), sort=bool(anonymous.any())
        )
        post = np.where(ids.is_placeholder(posts, post, cascade, whole, "post")[post], -1, post)
        column = Column("post", pa.DictionaryArray.from_arrays(post, posts, mask=post < 0), where)
        # A platform's later copy of a post has the followers that its author gained since.
        counts = [] if followers is None else [followers if mapped else -followers]
        keys = [*counts, parent, parent_post, -user, time]
        kept = _first_copies(column, post, cascade, keys, checked=not mapped)
        if names is None:
            names, cascade = _cascades_from_links(column, posts, post, parent_post, kept)
        if by_post:
            is_root = parent_post < 0
            # Links can then name an anonymous author.
            user = np.where(anonymous & (post >= 0), len(users) + post, user)
            parent[kept] = _authors(*(x[kept] for x in (cascade, time, user, post, parent_post)))

    assert names is not None
    link_row = np.flatnonzero(~is_root[kept]).astype(np.int32)
    rows = Rows(
        ids=names,
        users=users,
        cascade=cascade[kept],
        user=user[kept],
        time=time[kept],
        is_root=is_root[kept],
        link_row=link_row,
        link_user=parent[kept][link_row],
        columns={} if followers is None else {"followers": followers[kept]},
        linked=bool(link),
    )
    return rows, cascade


def _link_column(columns: dict[str, Column], whole: Whole, *, lone_rows: bool) -> str:
    """`parent_post`, `parent` or "". A blank one is none, unless every row may be a root."""
    if "parent_post" in columns and not {"post", "parent"} & set(columns):
        raise UserError(
            "The table has `parent_post` but no `post` column for it to refer to. "
            f"Add post=NAME to {IN_COLUMNS}."
        )
    for link in ("parent_post", "parent"):
        if link in columns and (link == "parent" or "post" in columns):
            columns |= ids.without_null(columns, link, whole)
            if lone_rows or whole.any(f"{link} links", columns[link].filled.any()):
                return link
    return ""


def _match(
    link: Column,
    texts: dict[str, arrow.Values],
    cascade: np.ndarray,
    whole: Whole,
    *,
    started: bool,
) -> tuple[str, arrow.Values]:
    """Whether the links name a "user" or a "post", and the links as those `texts` spell them."""
    usual = "post" if link.name == "parent_post" else "user"
    judged, linked = cascade < _SAMPLE_CASCADES, link.filled
    if not started:  # Without its root, a cascade may well lack all its parents.
        judged &= np.isin(cascade, cascade[judged & ~linked])
    sample = np.flatnonzero(judged & linked)[:_SAMPLE_LINKS]
    for target in [usual, *({"post"} & texts.keys() - {usual})]:
        own = texts.get(target, pa.nulls(len(cascade), pa.string()))
        parents = ids.undo_floats(link, own)
        if target == "post" and arrow.matches(parents[:1000], f"{_REDDIT_KIND}.+").any():
            own, parents = (
                pc.replace_substring_regex(x, f"^{_REDDIT_KIND}", "") for x in (own, parents)
            )
            texts[target] = own
        lost = _unmatched(own, cascade, parents.take(sample), cascade[sample])
        if not whole.exceeds(f"links are no {target}", 2 * lost.any() * len(lost), len(lost)):
            return target, parents
    raise link.error(
        np.append(sample[lost], 0)[0],
        f"is no {usual} of its cascade, and nor are the others, so the tree would be lost. "
        + (
            f"If they are posts, add post=NAME,parent_post=NAME to {IN_COLUMNS}."
            if usual == "user"
            else f"Name the column that holds those ids with post=NAME in {IN_COLUMNS}."
        ),
    )


def _unmatched(
    own: arrow.Values, cascade: np.ndarray, parents: arrow.Values, within: np.ndarray
) -> np.ndarray:
    """[links] those that match nothing, if hardly any matches and a star would be wrong.

    Args:
        own: [rows] the ids that links may name, in each row's `cascade` [rows].
        parents: [links] the ids that they do name, `within` cascades [links].
    """
    names, (parent,) = arrow.encode(parents)
    named = arrow.find(own, names)
    rows, stride = np.flatnonzero(named >= 0), np.int64(len(names))
    wanted = within * stride + parent
    lost = (parent >= 0) & ~np.isin(wanted, cascade[rows] * stride + named[rows])
    # One absent parent in each cascade is its root, under another name.
    is_star = len(np.unique(wanted[lost])) == len(np.unique(within[lost]))
    return lost & (not is_star and lost.sum() > (1 - _LEAST_FOUND) * len(lost))


def _first_copies(
    column: Column, post: np.ndarray, cascade: np.ndarray, keys: list[np.ndarray], *, checked: bool
) -> np.ndarray | slice:
    """The rows that are left when each post of a cascade keeps its first copy.

    Args:
        keys: [rows] each, to sort copies by. The last decides first, and is the time.
        checked: Whether to refuse a column whose copies are mostly other events.
    """
    shared = np.flatnonzero((np.bincount(post + 1)[post + 1] > 1) & (post >= 0))
    shared = shared[np.lexsort([x[shared] for x in (*keys, post, cascade)])]
    again = (np.diff(post[shared]) == 0) & (np.diff(cascade[shared]) == 0)
    if not again.any():
        return slice(None)
    later = shared[1:][again & (np.diff(keys[-1][shared]) > 0)]
    if checked and len(later) >= len(post) / 2:
        raise column.error(
            later.min(),
            "is on an earlier row at another time, as most are. A post counts once, so give each "
            "event an id of its own, or remove that column.",
        )
    report_count("Rows left out as repeating a post", again.sum())
    return np.delete(np.arange(len(post)), shared[1:][again])


def _cascades_from_links(
    column: Column,
    posts: pa.Array,
    post: np.ndarray,
    parent_post: np.ndarray,
    kept: np.ndarray | slice,
) -> tuple[pa.Array, np.ndarray]:
    """The posts at the top of chains [cascades] in order of first appearance, and each row's."""
    column.require((post >= 0) | (parent_post >= 0), EMPTY)
    child, parent = post[kept], parent_post[kept]
    linked = (child >= 0) & (parent >= 0)
    above = np.arange(len(posts), dtype=np.int32)
    above[child[linked]] = parent[linked]
    has_parent = above != np.arange(len(posts))
    top = counting.climb(above, has_parent)[1][np.where(post < 0, parent_post, post)]
    column.require(~has_parent[top], "hangs from a circle of posts. Correct their parent_post.")
    names, (cascade,) = arrow.encode(posts.take(top))
    return names, cascade


def _authors(
    cascade: np.ndarray,
    time: np.ndarray,
    user: np.ndarray,
    post: np.ndarray,
    parent_post: np.ndarray,
) -> np.ndarray:
    """[rows] the user of each one's parent post, or ANONYMOUS if that is absent or later."""
    num_posts = max(post.max(), parent_post.max()) + 2
    row_of_post = np.full(num_posts, -1, np.int32)
    row_of_post[post] = np.arange(len(post))
    if np.count_nonzero(row_of_post[:-1] >= 0) == np.count_nonzero(post >= 0):
        source = row_of_post[parent_post]
    else:  # Each cascade numbers its own posts.
        base = cascade.astype(np.int64) * num_posts
        order = argsort(base + post)
        source = order[counting.search((base + post)[order], base + parent_post)]
    usable = (post[source] == parent_post) & (cascade[source] == cascade) & (time[source] <= time)
    return np.where(usable, user[source], ANONYMOUS)
