"""A model of Weibo, asked about Reddit threads. Run: python -m benchmarks.unfamiliar"""

import functools

import numpy as np
import pandas as pd

import cascade_jax
from benchmarks import histories
from benchmarks.learning_curve import forecasts
from cascade_jax import runtime
from cascade_jax.data.simulation.simulator import to_table

if __name__ == "__main__":
    runtime.configure()
    weibo, reddit = map(histories.history, ["weibo_ced", "reddit_college"])
    model = cascade_jax.fit(to_table(weibo.past), "1h", "24h", time_unit="s")
    truth = pd.Series(reddit.truth.growth, reddit.truth.ids.to_pylist())
    for adapt in (False, True):
        predict = functools.partial(model.predict, adapt=adapt)
        found = forecasts(reddit, reddit.events, predict).loc[truth.index]
        error = np.log2((found.growth + 1) / (truth + 1))
        held = truth.between(found.growth_low, found.growth_high).mean()
        print(
            f"adapt={adapt}: {2 ** error.mean():.2f} times the truth, MSLE "
            f"{np.square(error).mean():.2f}, and 80% intervals hold {held:.0%}"
        )
