"""Batched Hawkes fits beside SciPy's, and their time against the number of events.

python -m benchmarks.hawkes_speed [--marked 3000] [--peer_cascades 300]

Both maximise the likelihood of the power law, from the same starts within the same bounds. The data
is weibo_ced and seismic under $CASCADE_JAX_DATA. With --marked, it is that many simulated cascades.
"""

import argparse
import functools
import os
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.hawkes_peer import Peer
from cascade_jax import runtime
from cascade_jax.data.events import reading
from cascade_jax.data.ragged import offsets_of
from cascade_jax.processes.hawkes import fitting
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.objective import Family
from cascade_jax.processes.hawkes.single import Hawkes
from cascade_jax.processes.hawkes.single_fit import fit_hawkes

WINDOW, CASCADES = 3600.0, 3000
AS_GOOD = 1e-3  # Nats.


def timed(work: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """A result, and its wall and CPU seconds."""
    began = np.array([time.perf_counter(), time.process_time()])
    result = work()
    return result, np.array([time.perf_counter(), time.process_time()]) - began


def read(name: str) -> Any:
    return reading.read_events(f"{os.environ['CASCADE_JAX_DATA']}/{name}", time_unit="s")


def first_hours() -> Histories:
    """Those of the first Weibo cascades with a repost in that time."""
    events = read("weibo_ced/events.csv.gz")
    rows = np.flatnonzero(events.count_before(WINDOW) > 1)[:CASCADES]
    seen = events.take(rows, events.count_before(WINDOW, rows))
    return Histories.of(seen, np.full(len(rows), WINDOW), None)


def simulated(count: int) -> Histories:
    process = Hawkes(kappa=0.4 * 0.8 * 60**0.8, theta=0.8, c=60, beta=0.4)
    fame = np.random.default_rng(0).lognormal(11, 1.5, count)
    runs = [process.simulate([0], [x], horizon=WINDOW, seed=i) for i, x in enumerate(fame)]
    return Histories(
        offsets_of(np.array([len(run.times) for run in runs])),
        np.concatenate([run.times for run in runs]),
        np.log(np.concatenate([run.followers for run in runs])),
        np.full(count, WINDOW),
    )


def race(cascades: Histories, marks: Marks | None, peer_cascades: int) -> None:
    family = Family(marks=marks)
    fitter = fitting.Fitter(family=family, prior=fitting.FLAT, reference=WINDOW, tick=1.0)
    first = timed(lambda: fitter.fit(cascades))[1]
    repeats = [timed(lambda: fitter.fit(cascades)) for _ in range(3)]
    fits, ours = repeats[0][0], np.median([seconds for _, seconds in repeats], axis=0)
    print(f"{len(cascades):,} cascades of {cascades.sizes.mean():.0f} events on average")
    print(f"Ours: {ours[0]:.2f} s ({ours[1]:.2f} s of CPU); the first call took {first[0]:.2f} s")

    used, order = family.variables, np.argsort(cascades.sizes)
    starts, (low, high) = fitter.starting_points(cascades), fitter.bounds(cascades)

    def peer(row: int) -> Peer:
        one = cascades.take(np.array([row]))
        return Peer(one.age, one.log_mark if marks else None, WINDOW)

    def fit_each(rows: np.ndarray, gradient: bool) -> list[float]:
        return [
            peer(i).fit(starts[i][:, used], low[i, used], high[i, used], gradient) for i in rows
        ]

    for gradient, count in [(True, peer_cascades), (False, peer_cascades // 5)]:
        rows = order[((np.arange(count) + 0.5) / count * len(order)).astype(int)]
        best, theirs = timed(functools.partial(fit_each, rows, gradient))
        excess = [peer(i)(fits.points[i, used]) for i in rows] - np.array(best)
        theirs *= len(order) / count
        print(
            f"SciPy, {'analytic' if gradient else 'numerical'} gradient, on {count:,} of them: "
            f"{theirs[0]:.0f} s for all, or {theirs[0] / ours[0]:.0f}x "
            f"({theirs[1] / ours[1]:.0f}x in CPU). Ours is as good on "
            f"{np.mean(excess < AS_GOOD):.1%}, and better on {np.mean(excess < -AS_GOOD):.1%}."
        )


def scaling() -> None:
    events = read("seismic/times_events.csv.gz")
    times = events.take(np.array([events.sizes.argmax()])).age
    for size in (len(times) // 16, len(times) // 4, len(times)):
        thinned = times[np.linspace(0, len(times) - 1, size).astype(int)]
        seconds = min(timed(lambda x=thinned: fit_hawkes(x))[1][0] for _ in range(2))
        print(f"One cascade of {size:,} events: {seconds:.2f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marked", type=int, default=0)
    parser.add_argument("--peer_cascades", type=int, default=CASCADES, help="Spread over sizes.")
    options = parser.parse_args()
    runtime.configure()
    if options.marked:
        race(simulated(options.marked), Marks(), min(options.peer_cascades, options.marked))
    else:
        race(first_hours(), None, options.peer_cascades)
        scaling()


if __name__ == "__main__":
    main()
