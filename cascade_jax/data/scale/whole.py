"""Decisions that rest on the whole input, made by code that may see only one partition of it.

A reader decides such things as whether `unknown` is somebody's name. It does so through a `Whole`,
by giving a rule and its own share of the evidence. `agree` first lets each partition go by that
share alone, which is nearly always right. Then it applies the rules to all the evidence, and reads
again any partition that went another way.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.data import messages
from cascade_jax.data.scale.engine import Engine
from cascade_jax.errors import UserError


class Whole:
    """For code that sees all the input. Each `name` stands for one decision about it."""

    def decide[Ruling](self, name: str, rule: Callable[..., Ruling], *evidence: Any) -> Ruling:
        """Calls a pure `rule` with each of the `evidence` as an array, joined over partitions."""
        return rule(*map(np.atleast_1d, evidence))

    def any(self, name: str, holds: Any) -> bool:
        return self.decide(name, _any, holds)

    def all(self, name: str, holds: Any) -> bool:
        return not self.any(name, not holds)

    def exceeds(self, name: str, amount: Any, limit: Any) -> bool:
        """Whether the sum of one number over partitions is above that of another."""
        return self.decide(name, _exceeds, amount, limit)


ALONE = Whole()


def _any(holds: np.ndarray) -> bool:
    return bool(holds.any())


def _exceeds(amounts: np.ndarray, limits: np.ndarray) -> bool:
    return bool(amounts.sum() > limits.sum())


class _Vote(NamedTuple):
    ruling: Any
    rule: Callable[..., Any]
    evidence: list[np.ndarray]


class _Share(Whole):
    """Follows the `rulings` that are known, and keeps its `votes`."""

    def __init__(self, rulings: dict[str, Any]) -> None:
        self.rulings = rulings
        self.votes: dict[str, _Vote] = {}

    def decide[Ruling](self, name: str, rule: Callable[..., Ruling], *evidence: Any) -> Ruling:
        arrays = list(map(np.atleast_1d, evidence))
        ruling = self.rulings[name] if name in self.rulings else rule(*arrays)
        self.votes[name] = _Vote(ruling, rule, arrays)
        return ruling


class _Attempt(NamedTuple):
    result: Any
    votes: dict[str, _Vote]
    said: list[messages.Said]


def _attempt(work: Callable[..., Any], rulings: dict[str, Any], item: Any) -> _Attempt:
    """A refusal is a result like any other, since it may follow from a wrong guess."""
    share = _Share(rulings)
    with messages.held_back() as said:
        try:
            result = work(item, share)
        except UserError as error:
            result = UserError(str(error))  # Without the frames, which hold the partition.
    return _Attempt(result, share.votes, said)


def agree[Item, Result](
    engine: Engine, label: str, work: Callable[[Item, Whole], Result], items: Sequence[Item]
) -> list[Result]:
    """`work` on each partition, once all have followed the same rulings.

    Each round settles at least the first decision that was open, so the rounds are few.
    """
    attempts: dict[int, _Attempt] = {}
    rulings: dict[str, Any] = {}
    pending = list(range(len(items)))
    while pending:
        task = functools.partial(_attempt, work, rulings)
        attempts |= zip(pending, engine.map(label, task, [items[x] for x in pending]), strict=True)
        votes = collections.defaultdict(list)
        for name, vote in (*x.votes.items() for x in attempts.values()):
            votes[name].append(vote)
        rulings = {
            name: own[0].rule(*map(np.concatenate, zip(*(x.evidence for x in own), strict=True)))
            for name, own in votes.items()
        }
        pending = [
            index
            for index, attempt in attempts.items()
            if any(vote.ruling != rulings[name] for name, vote in attempt.votes.items())
        ]
    for attempt in attempts.values():
        if isinstance(attempt.result, UserError):
            raise attempt.result
    messages.repeat([*x.said for x in attempts.values()])
    return [x.result for x in attempts.values()]
