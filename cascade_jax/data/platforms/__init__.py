"""What the platforms export, recognised by its content and mapped onto an event or daily table.

To add a platform, write a module with an `interface.Platform`, and list that in `PLATFORMS`.
"""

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
from cascade_jax.data.platforms.interface import Platform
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
_STANDARD = ("cascade,time", "post,parent_post,time", "item,day")


def recognise(parts: Sequence[Part], usual: Collection[str] = ()) -> Platform | None:
    """The platform that all parts of an input are from; None for any other table.

    Args:
        usual: The columns that a model's training data was read by. A table that has them, or the
            standard ones, is read as such wherever it came from.
    """
    own = [*_STANDARD, *[",".join(usual)] * bool(usual)]
    signs = [*own, *(*x.signs for x in PLATFORMS)]
    looked: list[tuple[Part, list[Sequence[str]]]] = []
    for part in parts:
        headers = [x.header for x in tables.sheets(part, _Signed({}, signs)) if x.header]
        if headers and not looked and _fits(headers, own):
            return None
        looked += [(part, headers)] * bool(headers)
    platform = next((x for x in PLATFORMS if any(_fits(y, x.signs) for _, y in looked)), None)
    for part, headers in looked if platform else ():
        if platform and not _fits(headers, platform.signs + platform.asides):
            raise UserError(
                f"{part} is no {platform.name} export, as the rest of the input is. Give files of "
                "one kind."
            )
    return platform


def _fits(headers: Sequence[Sequence[str]], signs: Sequence[str]) -> bool:
    """Whether one of the headers has all the keys of one of the signs."""
    keys = ({*_with_outer(name) for name in header} for header in headers)
    return any(own.issuperset(map(tables.plain, x.split(","))) for own in keys for x in signs)


def _with_outer(name: str) -> Iterator[str]:
    while name:
        yield tables.plain(name)
        name = name.rpartition(".")[0]


class _Signed(tables.Wanted):
    """Takes a line for the header if it has any one of the signs that are `required`."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        return (
            dict.fromkeys(self.required, 0)
            if len(header) > 1 and _fits([header], self.required)
            else {}
        )
