"""What a platform's module provides, and what its reader returns."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from cascade_jax.data.messages import logger
from cascade_jax.data.tabular import arrow, tables
from cascade_jax.data.tabular.inputs import Part

# Keys or columns between commas, which must all be there; or a test of a header.
type Sign = str | Callable[[Sequence[str]], bool]


@dataclasses.dataclass(frozen=True)
class Export:
    """A platform's files as one table.

    Attributes:
        table: For events, the columns of a `records.Post`. For citations, `post`, `time` and the
            list `references`. For daily series, those of a daily table.
        skipped: How many records were no event, by what they were.
        attributes: [rows] each; what was fixed at posting. Never a total at collection.
    """

    table: tables.Table
    skipped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    attributes: Mapping[str, arrow.Values] = dataclasses.field(default_factory=dict)

    @property
    def has_events(self) -> bool:
        """Whether any post is more than a root."""
        return len(self.table) > 0 and bool(self.table.columns["parent_post"].filled.any())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Platform:
    """One kind of export.

    Attributes:
        event: What is counted, in one word.
        meaning: The same in full, as in `a comment on a submission`.
        shape: "tree" if events say whom they came through, "star" if only which root they follow,
            "citations" for papers with their references, or "daily".
        signs: Any one shows such an export.
        asides: Likewise, for files that come with one and do not show it.
        otherwise: How to read the same files if they hold no `event`, or if the user asks.
        rootless: Why a file of events without any root is refused; empty if it is not.
        misleading: A column that looks like the cascade's id, and by which these would be misread.
        by_day: Whether its times are known only to the day, however they are written.
        zeros: For daily series, which absent days had no views; see `daily.table.to_series`.
    """

    name: str
    event: str
    meaning: str
    shape: Literal["tree", "star", "citations", "daily"]
    read: Callable[[Sequence[Part]], Export]
    signs: tuple[Sign, ...] = ()
    asides: tuple[Sign, ...] = ()
    otherwise: Platform | None = None
    rootless: str = ""
    misleading: str = ""
    by_day: bool = False
    zeros: str = ""

    def announce(self, skipped: Mapping[str, int]) -> None:
        """Says in one line what was recognised, what counts, and what was skipped."""
        common = collections.Counter(skipped).most_common()
        listed = ", ".join(f"{what} ({count:,})" for what, count in common if count) or "nothing"
        counted = "a day's count is" if self.shape == "daily" else "an event is"
        logger.info(f"Recognised {self.name}: {counted} {self.meaning}. Skipped: {listed}.")


def read_those_with(parts: Sequence[Part], wanted: tables.Wanted) -> tuple[tables.Table, int]:
    """Reads the parts that have the required columns, and counts the others."""
    kept = [x for x in parts if tables.has(x, wanted)]
    return tables.read_table(kept, wanted, tables.label_of(parts)), len(parts) - len(kept)
