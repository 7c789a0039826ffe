"""Fits HIP to all of ACTIVE, beside the stored pyhip fits and a fit of one video at a time.

python -m benchmarks.hip
"""

import time

import numpy as np
import pandas as pd
from scipy import optimize

from cascade_jax import settings
from cascade_jax.data import daily_dataset, named
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily.hip import curves
from cascade_jax.models.daily.hip.model import Hip
from cascade_jax.reporting.tables import format_table

_PEER_VIDEOS, _PEER_STARTS = 3, 5
_PEER_RANGES = np.array([9947, 289.2, 505.9, 58.7, 4, 67.7])  # pyhip draws its starts from these.


def fit_one_at_a_time(views, shares):
    """The authors' way: L-BFGS on all six parameters, from several random starts."""

    def loss(scaled):
        gamma, eta, mu, *kernel = (scaled * _PEER_RANGES)[:, None]
        parameters = curves.Parameters(gamma, eta, mu[None], *kernel)
        return np.log(np.square(curves.run(parameters, shares[None, None]) - views).sum())

    with np.errstate(all="ignore"):
        for start in np.random.default_rng(0).random((_PEER_STARTS, 6)):
            optimize.minimize(loss, start, method="L-BFGS-B", bounds=[(0, None)] * 6)


def main():
    series = daily_dataset.load_series(settings.read("active").data)
    windows, _ = daily_dataset.complete_windows(series, 90, 120)
    folder = next(x / "active" for x in named.roots() if (x / "active").exists())
    stored = pd.read_csv(folder / "pyhip_fits.csv.gz")
    shares, rows = windows.shares[:, None], []
    for loss in ("published", "recent"):
        began = time.perf_counter()
        parameters = Hip(loss=loss, conditioned=True, half_life=14.0).parameters(windows)
        seconds = time.perf_counter() - began
        free = curves.run(parameters, shares)
        error = np.square(free[:, :90] - windows.views).sum(axis=1)
        forecast = curves.run(parameters, shares, windows.views)[:, 90:].sum(axis=1)
        ratio, ape = error / stored.sse_1_90, percentile_errors(forecast, windows.growth)
        rows.append([loss, f"{seconds:.1f}", f"{np.median(error):.4g}", f"{np.median(ratio):.4f}"])
        rows[-1] += [f"{np.mean(ratio <= 1.001):.1%}", f"{ape.mean():.2f}"]
    rows.append(["stored pyhip fits", "", f"{stored.sse_1_90.median():.4g}", "", "", ""])
    header = ["Loss", "Seconds", "Median squared error", "Median ratio", "Within 0.1% or better"]
    print(f"{len(windows):,} videos.\n{format_table([*header, 'Mean APE'], rows)}")
    began = time.perf_counter()
    for row in range(_PEER_VIDEOS):
        fit_one_at_a_time(windows.views[row], windows.shares[row, :90])
    each = (time.perf_counter() - began) / _PEER_VIDEOS
    print(f"One at a time, L-BFGS from {_PEER_STARTS} starts: {each:.2f} s a video.")


if __name__ == "__main__":
    main()
