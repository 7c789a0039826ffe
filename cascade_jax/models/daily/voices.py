"""The voices whose loudness is measured: users and cohorts, each as its members' first tweets."""

from typing import NamedTuple

import numpy as np

from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.sides import Users
from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

MAX_VOICES = 1000
_TOP_USERS, _OTHER_USERS, _COHORT_SIZE = 10, 15, 10
_COHORTS = {"little followed": 0.1, "mid-followed": 0.5, "much followed": 0.9}  # By rank.


class Voices(NamedTuple):
    """`names` [voices], which are a `cohort` [voices], and their `seeds`: a tweet a member."""

    names: list[str]
    cohort: np.ndarray
    seeds: Tweets


def _voices(users: dict[str, np.ndarray], cohorts: dict[str, np.ndarray]) -> Voices:
    """From each one's members' followers [members]."""
    members = [*users.values(), *cohorts.values()]
    row = np.repeat(np.arange(len(members)), [len(x) for x in members])
    seeds = Tweets.of(len(members), row, np.zeros(len(row)), np.concatenate(members))
    return Voices([*users, *cohorts], np.arange(len(members)) >= len(users), seeds)


def listed(users: Users) -> Voices:
    """Each of some users, and each cohort that they name."""
    if len(users.followers) > MAX_VOICES:
        raise UserError(
            f"{len(users.followers):,} users are listed; the limit is {MAX_VOICES:,}. Loudness "
            "depends only on followers, so a few of each size will do."
        )
    names, (cohort,) = arrow.encode(users.cohort)
    return _voices(
        dict(zip(users.names.to_pylist(), users.followers[:, None], strict=True)),
        {name: users.followers[cohort == i] for i, name in enumerate(names.to_pylist())},
    )


def typical(tweets: Tweets) -> Voices:
    """The most followed authors of `tweets`, others at even steps of rank, and three cohorts."""
    counted = ~np.isnan(tweets.followers)
    if not counted.any():
        raise UserError("Loudness depends on followers, and these tweets have no such counts.")
    followers, user = tweets.followers[counted], tweets.user[counted]
    order = np.argsort(-followers, kind="stable")
    # An author is known by name, or else by their count. Of one name's counts the highest is kept.
    author = np.where(user >= 0, user, -1.0 - followers)[order]
    order = order[np.sort(np.unique(author, return_index=True)[1])]
    followers, user, count = followers[order], user[order], len(order)
    steps = np.geomspace(min(_TOP_USERS, count), count, _OTHER_USERS + 1).round().astype(int) - 1
    users = {}
    for i in np.union1d(np.arange(min(_TOP_USERS, count)), steps):
        name = tweets.users[int(user[i])].as_py() if user[i] >= 0 else f"user of {followers[i]:.0f}"
        users[name] = followers[i : i + 1]
    size = min(_COHORT_SIZE, count)
    firsts = {name: round((1 - rank) * (count - size)) for name, rank in _COHORTS.items()}
    return _voices(users, {f"{size} {name}": followers[i : i + size] for name, i in firsts.items()})
