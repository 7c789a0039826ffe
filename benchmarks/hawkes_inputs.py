"""Would Hawkes estimates help the forecaster? Validation MSLE when its trees read them too.

python -m benchmarks.hawkes_inputs [NAME ...]
"""

import sys

import numpy as np

from benchmarks import honest
from cascade_jax import runtime
from cascade_jax.data.dataset import load_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.baselines import trees
from cascade_jax.models.features import questions
from cascade_jax.models.forecaster import model, training
from cascade_jax.models.point_process.generative import Generative
from cascade_jax.training import dispatch, loop
from cascade_jax.training.interface import Weights


def compare(name: str) -> np.ndarray:
    """[2, 2] MSLE at the window and at all ages, each without and with the estimates."""
    config = honest.config_for(name)
    dataset = load_dataset(config)
    own, generative = (
        training.Course(config, dataset),
        Generative.choose(config, dataset, finite=False),
    )
    weights = Weights(own.train(loop.Run(), dataset.train_rows)[0], None)
    outputs = dispatch.predict(own.network, weights, own.validation_examples)

    def both_ways(asked: questions.Questions) -> list[trees.Rows]:
        summary = own.summary(asked)
        fitted = np.vstack([generative.read(x)[0].matrix for x in asked.cascades(dataset)])
        joined = np.column_stack([summary.matrix, fitted, fitted[:, 0] - summary.guess])
        return [trees.Rows(x, asked.log2_growth - summary.guess) for x in (summary.matrix, joined)]

    train = both_ways(own.draw(dataset.train_rows, stream=2, times=2))
    truth, count, scores = own.held_out.log2_growth, len(dataset.validation_rows), []
    for ours, theirs in zip(train, both_ways(own.held_out), strict=True):
        booster = trees.boost(ours, theirs, theirs, [training.TREES], config.seed).trial
        blend = model.blend(own.validation._replace(matrix=theirs.features), outputs, booster)
        mean = min((blend(x).mean for x in model.SHARES), key=lambda x: msle(x, truth))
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
