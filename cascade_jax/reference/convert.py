"""Weights from the JAX model to the twin's `state_dict`, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from flax import traverse_util

from cascade_jax.errors import UserError
from cascade_jax.layers.lanes import GATES
from cascade_jax.training.interface import Weights

# Each torch tensor is the transposed Flax arrays at these paths, one after another.
_PATHS = {
    **{
        f"{layer}.{theirs}": [f"{layer}/{ours}"]
        for layer in ("sage_1", "sage_2")
        for theirs, ours in {
            "message.weight": "message/kernel",
            "message.bias": "message/bias",
            "conv.lin_l.weight": "neighbours/kernel",
            "conv.lin_r.weight": "own/kernel",
        }.items()
    },
    "pool.weight": ["pool/direction"],
    "lstm.weight_ih_l0": [f"lstm/cell/i{gate}/kernel" for gate in GATES],
    "lstm.weight_hh_l0": [f"lstm/cell/h{gate}/kernel" for gate in GATES],
    "lstm.bias_hh_l0": [f"lstm/cell/h{gate}/bias" for gate in GATES],
    "alpha": ["lstm/alpha"],
    "hidden.weight": ["hidden/kernel"],
    "hidden.bias": ["hidden/bias"],
    "output.weight": ["output/kernel"],
    "output.bias": ["output/bias"],
}


def to_state_dict(weights: Weights, *, num_users: int) -> dict[str, torch.Tensor]:
    """Converts weights for `Twin(config.model, num_rows=num_users + 1).load_state_dict`."""
    flat = traverse_util.flatten_dict(weights.params, sep="/")
    arrays = {
        name: np.concatenate([np.asarray(flat[path]).T for path in paths])
        for name, paths in _PATHS.items()
        if paths[0] in flat
    }
    if "pool.weight" in arrays:
        arrays["pool.weight"] = arrays["pool.weight"][None]
    if "lstm.bias_hh_l0" in arrays:
        arrays["lstm.bias_ih_l0"] = np.zeros_like(arrays["lstm.bias_hh_l0"])
    if weights.embedding is not None:
        arrays["embedding.weight"] = np.asarray(weights.embedding)[: num_users + 1]
    return {name: torch.tensor(array) for name, array in arrays.items()}


def from_state_dict(state_dict: Mapping[str, torch.Tensor]) -> Weights:
    """Converts a twin's weights. Its LSTM's two biases become one, their sum."""
    arrays: dict[str, Any] = {n: t.detach().cpu().float().numpy() for n, t in state_dict.items()}
    embedding = arrays.pop("embedding.weight", None)
    if "lstm.bias_ih_l0" in arrays:
        arrays["lstm.bias_hh_l0"] = arrays["lstm.bias_hh_l0"] + arrays.pop("lstm.bias_ih_l0")
    if "pool.weight" in arrays:
        arrays["pool.weight"] = arrays["pool.weight"][0]
    if unknown := sorted(set(arrays) - set(_PATHS)):
        raise UserError(f"The twin has no {', '.join(unknown)}. It has {', '.join(_PATHS)}.")
    flat = {
        path: part.T.copy()
        for name, array in arrays.items()
        for path, part in zip(_PATHS[name], np.split(array, len(_PATHS[name])), strict=True)
    }
    params = traverse_util.unflatten_dict(flat, sep="/")
    return Weights(params, None if embedding is None else embedding.copy())
