"""Measuring how far the JAX model is from its twin."""

import dataclasses
import itertools
import pickle
from collections import defaultdict
from typing import Any

import jax
import numpy as np
import torch
from etils import epath

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.errors import UserError
from cascade_jax.models.paper import PaperModel
from cascade_jax.models.paper.network import SageLstm
from cascade_jax.models.registry import model_class
from cascade_jax.reference.convert import from_state_dict, to_state_dict
from cascade_jax.reference.training import Tuning, TwinTrainer
from cascade_jax.training import loop, steps
from cascade_jax.training.interface import Batch, Weights
from cascade_jax.training.precision import in_float32

OUTPUT_LIMIT = 1e-5
GRADIENT_LIMIT = 1e-4
LOSS_LIMIT = 1e-3
_BATCHES, _STEPS = 8, 50


@dataclasses.dataclass(frozen=True)
class Difference:
    """One row of the comparison."""

    name: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        """False for NaN too."""
        return self.value <= self.limit


def compare(config: Config, dataset: Dataset, state_dict: epath.PathLike = "") -> list[Difference]:
    """Gives both models the same weights and batches, in full float32.

    Args:
        state_dict: A file from `torch.save(twin.state_dict(), ...)` to use in place of the JAX
            model's initial weights.

    Returns:
        The largest difference in each layer's output, in each parameter's gradient (relative to
        that gradient's largest entry), and in the loss over the first optimiser steps.
    """
    if model_class(config.model.name) is not PaperModel:
        raise UserError(f"{config.model.name} has no twin. Set --config.model.name=sage_lstm.")
    for name in ("embedding_learning_rate", "l1", "l2", "clip_norm"):
        if getattr(config.train, name):
            raise UserError(f"The twin has no train.{name}. Set it to 0.")
    device = "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"
    theirs = TwinTrainer(config, dataset, Tuning(device=device))
    model = PaperModel.initial(config, dataset.train)
    if state_dict:
        _load(theirs, state_dict)
        model = dataclasses.replace(model, weights=from_state_dict(theirs.twin.state_dict()))
    theirs.twin.load_state_dict(to_state_dict(model.weights, num_users=len(model.users)))
    ours = loop.Trainer(model.task(dataset), model.weights, config, loop.Run())
    return [*_layers(model, ours, theirs), _training(ours, theirs)]


def _load(trainer: TwinTrainer, path: epath.PathLike) -> None:
    try:
        with epath.Path(path).open("rb") as file:
            trainer.twin.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError, EOFError:
        raise UserError(f"{path} is not a state_dict of plain tensors from torch.save.") from None
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{path} does not fit this config and data. {error}") from None


@jax.jit(static_argnums=0)
@in_float32
def _outputs_and_gradients(network: SageLstm, weights: Weights, batch: Batch) -> tuple[Any, Any]:
    table = weights.embedding
    embedded = steps.embed(table, batch.users)
    layers = network.apply({"params": weights.params}, embedded, batch.inputs)
    for_params, for_nodes = steps.gradients(network, weights.params, embedded, batch)[1]
    if for_nodes is None:
        return layers, Weights(for_params, None)
    return layers, Weights(for_params, jax.ops.segment_sum(for_nodes, batch.users, len(table)))


def _layers(model: PaperModel, ours: loop.Trainer, theirs: TwinTrainer) -> list[Difference]:
    examples = ours.task.examples(0)
    rows, batches = theirs.plan(0)
    totals = examples.sizes[batches].sum(axis=1)
    # The heaviest batch reaches the latest LSTM positions, and the last one may be short.
    chosen = np.unique([*range(len(batches))[: _BATCHES - 2], totals.argmax(), len(batches) - 1])
    found = defaultdict(list)
    for members in batches[chosen]:
        batch = examples.collate(members, int(totals.max()) + 1)
        layers, ours_by_weight = _outputs_and_gradients(model.network, model.weights, batch)
        twin_batch = theirs.batch(rows, members)
        expected = theirs.twin(twin_batch)
        (expected["output"] - twin_batch.target).square().sum().backward()
        for name, tensor in expected.items():
            real = np.asarray(layers[name])[: len(tensor)]
            error = np.abs(real - tensor.detach().cpu().numpy()).max()
            found[f"output of {name}", OUTPUT_LIMIT].append(error)
        converted = to_state_dict(ours_by_weight, num_users=len(model.users))
        for name, parameter in theirs.twin.named_parameters():
            if parameter.grad is not None:
                wanted = parameter.grad.to_dense().cpu()
                error = (converted[name] - wanted).abs().max() / wanted.abs().max().clamp(min=1e-12)
                found[f"gradient of {name}", GRADIENT_LIMIT].append(float(error))
        theirs.twin.zero_grad()
    return [Difference(name, float(np.max(x)), limit) for (name, limit), x in found.items()]


def _training(ours: loop.Trainer, theirs: TwinTrainer) -> Difference:
    differences: list[float] = []
    for epoch in itertools.count():
        if not (left := _STEPS - len(differences)):
            break
        examples, schedule = ours.plan(epoch)
        rows, batches = theirs.plan(epoch)
        losses = np.concatenate(list(ours.steps(examples, schedule[:left])))
        differences += list(np.abs(losses - theirs.train_steps(rows, batches[:left])))
    return Difference(f"loss over {_STEPS} steps", float(np.max(differences)), LOSS_LIMIT)
