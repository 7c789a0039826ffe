"""What the platforms export, recognised by its content and mapped onto an event or daily table.

To add a platform, write a module with an `interface.Platform`, and list that in `PLATFORMS`.
"""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from cascade_jax.data.platforms import (
    bluesky,
    github,
    hacker_news,
    mastodon,
    openalex,
    opencitations,
    reddit,
    twitter,
    wikimedia,
    youtube,
)
from cascade_jax.data.platforms.interface import Platform, Sign
from cascade_jax.data.tabular import tables
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.errors import UserError

# Of two that fit, the first is meant.
PLATFORMS = (
    twitter.RETWEETS,
    reddit.COMMENTS,
    hacker_news.COMMENTS,
    bluesky.REPOSTS,
    bluesky.REPLIES,
    mastodon.REPLIES,
    mastodon.BOOSTS,
    openalex.CITATIONS,
    opencitations.CITATIONS,
    github.STARS,
    github.STARGAZERS,
    youtube.REPORTS,
    youtube.STUDIO,
    wikimedia.PAGEVIEWS,
)
_STANDARD = ("cascade,time", "post,parent_post,time", "item,day", "item,date")


def recognise(parts: Sequence[Part], usual: Collection[str] = ()) -> Platform | None:
    """The platform that all parts of an input are from; None for any other table.

    Args:
        usual: The columns that a model's training data was read by. A table that has them, or the
            standard ones, is read as such wherever it came from.
    """
    ordinary = (*_STANDARD, ",".join(usual)) if usual else _STANDARD
    any_header = _Signed({}, ["sign"], signs=(*ordinary, *(*x.signs for x in PLATFORMS)))
    headers: list[tuple[Part, list[Sequence[str]]]] = []
    for part in parts:
        if own := [x.header for x in tables.sheets(part, any_header) if x.header]:
            if not headers and _fits(own, ordinary):
                return None
            headers.append((part, own))
    for platform in PLATFORMS:
        if any(_fits(own, platform.signs) for _, own in headers):
            for part, own in headers:
                if not _fits(own, platform.signs + platform.asides):
                    raise UserError(
                        f"{part} is no {platform.name} export, as the rest of the input is. Give "
                        "files of one kind."
                    )
            return platform
    return None


def _fits(headers: Sequence[Sequence[str]], signs: Sequence[Sign]) -> bool:
    """Whether one of the headers shows one of the signs."""
    for header in headers:
        keys = {*_with_outer(name) for name in header}
        for sign in signs:
            if sign(header) if callable(sign) else keys >= set(map(tables.plain, sign.split(","))):
                return True
    return False


def _with_outer(name: str) -> Iterator[str]:
    while name:
        yield tables.plain(name)
        name = name.rpartition(".")[0]


@dataclasses.dataclass(frozen=True)
class _Signed(tables.Wanted):
    """Takes a line for the header if it shows one of the `signs`."""

    signs: Sequence[Sign] = ()

    def find(self, header: Sequence[str]) -> dict[str, int]:
        return {"sign": 0} if len(header) > 1 and _fits([header], self.signs) else {}
