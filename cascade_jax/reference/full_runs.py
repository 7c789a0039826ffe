"""Training both models to the end, each from its own initial weights."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy import stats

from cascade_jax.config import Config, resolve
from cascade_jax.data.dataset import load_events, make_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.paper import PaperModel
from cascade_jax.reference.compare import Difference
from cascade_jax.reference.training import TwinTrainer
from cascade_jax.training.loop import Run

_CONFIDENCE = 0.99

logger = logging.getLogger("cascade_jax")


def compare_full_runs(config: Config, num_seeds: int) -> Difference:
    """Trains both models with each seed, which gives them the same split and batches."""
    events = load_events(config.data)
    ours, theirs = [], []
    for seed in range(config.seed, config.seed + num_seeds):
        seeded = resolve(config, {"seed": seed})
        dataset = make_dataset(events, seeded)
        model = PaperModel.fit(seeded, dataset, Run()).model
        twin = TwinTrainer(seeded, dataset)
        twin.fit()
        ours.append(msle(model.predict(dataset.test).mean, dataset.test.log2_growth))
        theirs.append(msle(twin.predict(dataset.test), dataset.test.log2_growth))
        logger.info(f"Seed {seed}: test MSLE {ours[-1]:.3f} in JAX, {theirs[-1]:.3f} in PyTorch.")
    return paired_difference(ours, theirs)


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> Difference:
    """Compares test MSLEs [seeds] in pairs. It fails if Student's interval leaves out zero."""
    differences = np.subtract(ours, theirs)
    mean = float(differences.mean())
    margin = float(stats.t.ppf((1 + _CONFIDENCE) / 2, len(ours) - 1) * stats.sem(differences))
    logger.info(
        f"Mean test MSLE: {np.mean(ours):.3f} in JAX, {np.mean(theirs):.3f} in PyTorch. The mean "
        f"difference is {mean:+.3f}, with a {_CONFIDENCE:.0%} t interval of {mean - margin:+.3f} "
        f"to {mean + margin:+.3f}."
    )
    return Difference(f"test MSLE over {len(ours)} seeds", abs(mean), margin)
