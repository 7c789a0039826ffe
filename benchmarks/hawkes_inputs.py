"""Would Hawkes estimates help the forecaster? Validation MSLE when its trees read them too.

python -m benchmarks.hawkes_inputs [NAME ...]
"""

import sys

import numpy as np

from benchmarks import honest
from cascade_jax import runtime
from cascade_jax.data.dataset import load_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features import questions
from cascade_jax.models.forecaster import model
from cascade_jax.models.point_process.hawkes import HawkesModel, choose_fitter
from cascade_jax.training import dispatch, loop
from cascade_jax.training.interface import Weights


def compare(name: str) -> np.ndarray:
    """[2, 2] MSLE at the window and at all ages, each without and with the estimates."""
    config = honest.config_for(name)
    dataset = load_dataset(config)
    own = model.Trainer(config, dataset)
    fitter = choose_fitter(honest.config_for(name, {"model.name": "hawkes"}), dataset, finite=False)
    hawkes = HawkesModel(fitter=fitter, oldest_age=dataset.horizon)
    weights = Weights(own.train(loop.Run(), dataset.train_rows)[0], None)
    outputs = dispatch.predict(own.network, weights, own.validation_examples)

    def both_ways(sample: questions.Sample) -> list[Rows]:
        summary = own.summary(sample)
        fitted = np.vstack([hawkes.read(x)[0].matrix for x in sample.cascades(dataset)])
        joined = np.column_stack([summary.matrix, fitted, fitted[:, 0] - summary.base])
        return [Rows(x, sample.log2_growth - summary.base) for x in (summary.matrix, joined)]

    train = both_ways(own.draw(dataset.train_rows, stream=2, times=2))
    truth, count, scores = own.held_out.log2_growth, len(dataset.validation_rows), []
    for ours, theirs in zip(train, both_ways(own.held_out), strict=True):
        booster = boost(ours, theirs, [model.TREES], config.seed)[0]
        blend = model.blender(own.validation._replace(matrix=theirs.features), outputs, booster)
        mean = min((blend(x).mean for x in model.BLENDS), key=lambda x: msle(x, truth))
        scores.append([msle(mean[:count], truth[:count]), msle(mean, truth)])
    return np.transpose(scores)


def main() -> None:
    runtime.configure()
    ratios = []
    for name in sys.argv[1:] or honest.NAMES:
        scores = compare(name)
        ratios.append(scores[:, 1] / scores[:, 0])
        print(name, scores.round(3).tolist(), "ratios", ratios[-1].round(3), flush=True)
    print("Geometric means:", np.exp(np.log(ratios).mean(axis=0)).round(3))


if __name__ == "__main__":
    main()
