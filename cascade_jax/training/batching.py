"""Deciding which cascades share a batch, and where their nodes sit in its padded arrays.

A plan is an integer array of cascade rows whose last axis is one device's slots, with EMPTY in the
unused ones. Which cascades meet in a training batch never depends on the number of devices.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from cascade_jax.data.ragged import offsets_of, ranges

EMPTY = -1
_BALANCING_ROUNDS = 24
_CAPACITY_GROWTH = 4
_SMALL_EPOCH = 2**16  # Nodes, padding included. Many such epochs cost less than one compilation.
_PROGRAM_COST = 2**16  # Padding an epoch by this many nodes costs a run about one compilation.
_SPARE_ROOM = 1.15  # For later epochs, whose batches differ.


def slot_sizes(plan: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Looks up `sizes` [cascades] for each slot of a plan; empty slots give 0."""
    return np.where(plan == EMPTY, 0, sizes[plan])


def plan_epoch(sizes: np.ndarray, *, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Shuffles cascades into batches with about the same number of nodes.

    Sorting by size would also cut padding, but size predicts the label, so each batch would pull
    the model its own way. Here random batches trade members, the heaviest with the lightest, and
    keep a mix of sizes.

    Args:
        sizes: [cascades] nodes in each.

    Returns:
        [steps, batch_size]; only the last batch may have EMPTY slots.
    """
    random = np.random.default_rng([seed, epoch])
    shuffled = random.permutation(len(sizes))
    shuffled = np.pad(shuffled, (0, -len(sizes) % batch_size), constant_values=EMPTY)
    plan = shuffled.reshape(-1, batch_size)
    full = plan[: len(sizes) // batch_size]
    pairs = len(full) // 2
    for shift in random.integers(batch_size, size=_BALANCING_ROUNDS):
        members = sizes[full]
        totals = members.sum(axis=1)
        order = np.argsort(totals, kind="stable")
        light, heavy = order[:pairs], order[::-1][:pairs]
        gap = totals[heavy] - totals[light]
        moved = members[heavy] - np.roll(members[light], -shift, axis=1)
        gap_after = np.abs(gap[:, None] - 2 * moved)
        better = gap_after.min(axis=1) < gap
        slot = gap_after.argmin(axis=1)[better]
        ours, theirs = (heavy[better], slot), (light[better], (slot + shift) % batch_size)
        full[ours], full[theirs] = full[theirs], full[ours]
    return plan


def share_out(plan: np.ndarray, sizes: np.ndarray, *, devices: int) -> np.ndarray:
    """Deals batches [steps, batch] to devices, largest first and back and forth.

    Returns:
        [steps, devices, ceil(batch / devices)].
    """
    plan = np.pad(plan, [(0, 0), (0, -plan.shape[1] % devices)], constant_values=EMPTY)
    order = np.argsort(-slot_sizes(plan, sizes), axis=1, kind="stable")
    rounds = np.take_along_axis(plan, order, axis=1).reshape(len(plan), -1, devices)
    rounds[:, 1::2] = rounds[:, 1::2, ::-1]
    return rounds.transpose(0, 2, 1)


def plan_by_budget(sizes: np.ndarray, *, max_nodes: int, slots: int, devices: int) -> np.ndarray:
    """Fills batches in order up to a node budget; a cascade beyond the budget goes alone.

    Returns:
        [steps, devices, slots].
    """
    offsets = offsets_of(sizes)
    bounds = [0]
    while (first := bounds[-1]) < len(sizes):
        fitting = int(np.searchsorted(offsets, offsets[first] + max_nodes)) - 1
        bounds.append(min(max(fitting, first + 1), first + slots))
    counts = np.diff(bounds)
    plan = np.full(math.ceil(len(counts) / devices) * devices * slots, EMPTY)
    plan[ranges(np.arange(len(counts)) * slots, counts)] = np.arange(len(sizes))
    return plan.reshape(-1, devices, slots)


def nodes_needed(plan: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[steps] capacity that the fullest device needs, with the spare node that jraph asks for."""
    return slot_sizes(plan, sizes).sum(axis=2).max(axis=1) + 1


def round_up(count: int) -> int:
    """Rounds up to a coarse grid, so that runs on like data share their compiled programs."""
    grid = max(8, 2 ** (int(count).bit_length() - 1) // 8)  # Eight steps to a doubling.
    return math.ceil(count / grid) * grid


def usual_capacity(needed: np.ndarray) -> int:
    """Picks the capacity that costs least over batches [steps], the outsize ones included.

    Each capacity has to be compiled, so little data gets one with room for every epoch's batches.
    """
    roomy = max(2 ** math.ceil(math.log2(_SPARE_ROOM * needed.max())), round_up(1))
    if roomy * len(needed) <= _SMALL_EPOCH:
        return roomy

    def cost(usual: int) -> int:
        each = capacities(needed, usual)
        return each.sum() + _PROGRAM_COST * len(np.unique(each))

    return min(sorted({round_up(count) for count in np.unique(needed)}), key=cost)


def capacities(needed: np.ndarray, usual: int) -> np.ndarray:
    """[steps] the usual capacity, or the first of its multiples 4, 16, ... that is enough.

    Each distinct capacity is one compiled program, so the steps are wide. A huge cascade enlarges
    its own batch and no other.
    """
    capacity = np.full(len(needed), usual)
    while (short := capacity < needed).any():
        capacity[short] *= _CAPACITY_GROWTH
    return capacity


def dispatches(
    plan: np.ndarray, capacity: np.ndarray, *, max_total_nodes: int
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Cuts a plan [steps, devices, slots] into runs of consecutive steps of one capacity.

    Yields:
        The run; the most steps that a run of its capacity has; and that capacity.
    """
    bounds = [0, *(np.flatnonzero(np.diff(capacity)) + 1), len(plan)] if len(plan) else []
    for first, last in itertools.pairwise(bounds):
        max_nodes = int(capacity[first])
        length = int(np.clip(max_total_nodes // max_nodes, 1, 64))
        for start in range(first, last, length):
            yield plan[start : min(start + length, last)], length, max_nodes


@dataclasses.dataclass(frozen=True)
class Packing:
    """Runs of items laid end to end in batches of one capacity.

    Attributes:
        sizes: [..., slots] items in each slot.
        first: [..., slots] where each slot's items begin in its batch.
        capacity: Items that a batch holds.
        target: [items] position of each item in the flattened batches.
    """

    sizes: np.ndarray
    first: np.ndarray
    capacity: int
    target: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, capacity: int) -> Self:
        """Packs runs of `sizes` [..., slots]."""
        first = np.cumsum(sizes, axis=-1) - sizes
        batch = np.arange(sizes.size) // sizes.shape[-1]
        return cls(sizes, first, capacity, ranges(batch * capacity + first.ravel(), sizes.ravel()))

    def repeat(self, values: np.ndarray) -> np.ndarray:
        """Gives each item its slot's value; [..., slots] or [slots] to [items]."""
        return np.repeat(np.broadcast_to(values, self.sizes.shape).ravel(), self.sizes.ravel())

    def gather_index(self, starts: np.ndarray) -> np.ndarray:
        """[items] positions in a flat column where the slots' runs begin at `starts`."""
        return ranges(starts.ravel(), self.sizes.ravel())

    def place(self, values: np.ndarray, fill: float | np.ndarray, dtype: type) -> np.ndarray:
        """Lays out `values` [items, *rest] as [..., capacity, *rest], padded with `fill`."""
        rest = values.shape[1:]
        placed: np.ndarray = np.full((*self.sizes.shape[:-1], self.capacity, *rest), fill, dtype)
        placed.reshape(-1, *rest)[self.target] = values
        return placed
