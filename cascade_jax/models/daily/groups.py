"""Groups of items that share parameters. An unseen channel falls back on its category, or all."""

import dataclasses
from typing import Self

import numpy as np
lazy from scipy import ndimage

from cascade_jax.config import Config
from cascade_jax.data import names
from cascade_jax.data.daily import Items, blank_texts
from cascade_jax.data.tabular import arrow


def sharing_of(config: Config, window: int, usual: str) -> str:
    """Resolves `model.sharing`. An item that has not begun has no parameters of its own."""
    sharing = getattr(config.model, "sharing", "auto")
    if window == 0 and sharing in ("auto", "item"):
        return "channel"
    return usual if sharing == "auto" else sharing


@dataclasses.dataclass(frozen=True)
class Groups:
    """Group 0 holds all items; the categories follow, then the channels."""

    categories: names.Names
    channels: names.Names

    @classmethod
    def fit(cls, items: Items, sharing: str) -> Self:
        """The groups that training items form. Sharing by channel also forms the categories."""
        categories = items.category if sharing in ("category", "channel") else blank_texts(0)
        channels = items.channel if sharing == "channel" else blank_texts(0)
        return cls(*(arrow.encode(text, sort=True)[0] for text in (categories, channels)))

    def __len__(self) -> int:
        return 1 + len(self.categories) + len(self.channels)

    def memberships(self, items: Items) -> np.ndarray:
        """[3, items] the group of all, of the category and of the channel; -1 for none."""
        found, first = [np.zeros(len(items), np.int64)], 1
        for text, known in ((items.category, self.categories), (items.channel, self.channels)):
            index = names.find(text, known)
            found.append(np.where(index < 0, -1, first + index))
            first += len(known)
        return np.stack(found)

    def of(self, items: Items) -> np.ndarray:
        """[items] the narrowest group that each is in."""
        return self.memberships(items).max(axis=0)

    def members(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a group and an item in it, as two columns [pairs]."""
        memberships = self.memberships(items)
        level, row = np.nonzero(memberships >= 0)
        return memberships[level, row], row

    def means(self, items: Items, values: np.ndarray) -> np.ndarray:
        """[groups, ...] the mean of `values` [items, ...] in each; 0 in an empty group."""
        group, row = self.members(items)
        totals = np.zeros((len(self), *values.shape[1:]))
        np.add.at(totals, group, values[row])
        return (totals.T / np.maximum(np.bincount(group, minlength=len(self)), 1)).T

    def medians(self, items: Items, values: np.ndarray) -> np.ndarray:
        """[groups] the median of `values` [items] in each. No group may be empty."""
        group, row = self.members(items)
        return ndimage.median(values[row], group, np.arange(len(self)))
