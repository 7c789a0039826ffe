"""The twin's counterpart of `train`: reads, trains, validates, saves and scores, without JAX.

python -m benchmarks.twin_command CONFIG OVERRIDES_JSON TUNING_JSON THREADS OUTPUT
"""

import json
import sys

import torch

from cascade_jax import settings
from cascade_jax.data.dataset import load_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.reference.training import Tuning, TwinTrainer

if __name__ == "__main__":
    name, overrides, tuning, threads, output = sys.argv[1:]
    torch.set_num_threads(int(threads))
    config = settings.read(name, json.loads(overrides))
    dataset = load_dataset(config)
    trainer = TwinTrainer(config, dataset, Tuning(**json.loads(tuning)))
    trainer.fit()
    torch.save(trainer.averaged.state_dict(), output)
    print(msle(trainer.predict(dataset.test), dataset.test.log2_growth))
