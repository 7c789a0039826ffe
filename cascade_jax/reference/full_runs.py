"""Training both models to the end, each from its own initial weights."""

import logging
import statistics

from ml_collections import ConfigDict

from cascade_jax import settings
from cascade_jax.data.dataset import load_events, make_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.paper import PaperModel
from cascade_jax.reference.compare import Difference
from cascade_jax.reference.training import TwinTrainer
from cascade_jax.training.loop import Run

logger = logging.getLogger("cascade_jax")


def compare_full_runs(config: ConfigDict, num_seeds: int) -> Difference:
    """The gap between the mean test MSLEs, against the standard deviation over seeds."""
    events = load_events(config.data)
    ours, theirs = [], []
    for seed in range(config.seed, config.seed + num_seeds):
        seeded = settings.override(config, {"seed": seed})
        dataset = make_dataset(events, seeded)
        model = PaperModel.fit(seeded, dataset, Run()).model
        twin = TwinTrainer(seeded, dataset)
        twin.fit()
        ours.append(msle(model.predict(dataset.test).mean, dataset.test.log2_growth))
        theirs.append(msle(twin.predict(dataset.test), dataset.test.log2_growth))
        logger.info(f"Seed {seed}: test MSLE {ours[-1]:.3f} in JAX, {theirs[-1]:.3f} in PyTorch.")
    means = statistics.mean(ours), statistics.mean(theirs)
    spread = statistics.mean([statistics.stdev(ours), statistics.stdev(theirs)])
    name = f"mean test MSLE, {means[0]:.3f} and {means[1]:.3f}"
    return Difference(name, abs(means[0] - means[1]), spread)
