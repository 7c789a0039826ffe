"""The parts of PyG that the twin uses, with two repairs that PyG 2.8 needs to run at all.

Neither touches what a layer computes. Import PyG through this module alone.
"""

import typing
from unittest import mock

import torch

# PyG scripts two dataclasses as it is imported, and torch no longer has TorchScript.
with mock.patch.object(torch.jit, "script", lambda definition: definition, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn import SAGEConv, global_max_pool, global_mean_pool
    from torch_geometric.nn.pool.select import SelectTopK

__all__ = ["SAGEConv", "SelectTopK", "global_max_pool", "global_mean_pool"]


def _eval_type(hint: object, names: dict[str, object]) -> object:
    hint = typing.ForwardRef(hint) if isinstance(hint, str) else hint
    return typing._eval_type(hint, names, None, type_params=())  # type: ignore[attr-defined]


# PyG's own leaves out `type_params`, without which no message-passing layer can be built.
inspector.eval_type = _eval_type
