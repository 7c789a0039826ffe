"""The compiled programs: many training or prediction steps to a dispatch, on any devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from cascade_jax.training.interface import Batch, Network, Weights
from cascade_jax.training.optimizer import Optimizer, State
from cascade_jax.training.precision import in_float32

_AXIS = "devices"
type Devices = tuple[Any, ...]


def _spread(program: Callable[..., Any], devices: Devices, *, donate: bool) -> Callable[..., Any]:
    """Maps `program(shared, batches, count)` over axis 1 of the batches; outputs are shared."""
    return jax.pmap(
        in_float32(program),
        _AXIS,
        in_axes=(None, 1, None),
        out_axes=None,
        devices=devices,
        donate_argnums=(0,) if donate else (),
    )


def replicate(tree: Any, devices: Devices) -> Any:
    """Puts arrays where the programs leave theirs, so that a first call is like any other."""
    ours = [device for device in devices if device.process_index == jax.process_index()]
    mesh = jax.sharding.Mesh(ours, (_AXIS,))
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def embed(table: jax.Array | None, users: jax.Array | None) -> jax.Array | None:
    """Looks up rows [max_nodes]; padding gets the last row, and nothing real reads it."""
    return None if table is None else table.at[users].get(mode="clip")


def gradients(
    network: Network, params: Any, embedded: jax.Array | None, batch: Batch
) -> tuple[jax.Array, tuple[Any, jax.Array | None]]:
    """The batch's summed loss, and its gradients for the parameters and the embedded nodes."""

    def total_loss(params: Any, embedded: jax.Array | None) -> jax.Array:
        losses = network.losses(network.outputs(params, embedded, batch.inputs), batch.target)
        return jnp.where(batch.mask, losses, 0.0).sum()

    return jax.value_and_grad(total_loss, argnums=(0, 1))(params, embedded)


@functools.cache
def train_program(network: Network, optimizer: Optimizer, devices: Devices) -> Callable[..., Any]:
    """Returns `(state, batches [steps, devices, ...], count) -> (state, losses [steps])`.

    It runs the first `count` steps, and consumes the state that it is given.
    """

    def train(state: State, batches: Batch, count: jax.Array) -> tuple[State, jax.Array]:
        def step(index: jax.Array, loop: Any) -> Any:
            state, owners, losses = loop
            batch = jax.tree.map(lambda array: array[index], batches)
            embedded = embed(state.embedding, batch.users)
            loss, (for_params, for_nodes) = gradients(network, state.params, embedded, batch)
            users, total = batch.users, batch.mask.sum()
            if len(devices) > 1:  # Even on one device, a collective makes all else wait for it.
                # Sums are reduced once and divided after, so a short batch weighs cascades equally.
                loss, for_params, total = jax.lax.psum((loss, for_params, total), _AXIS)
                users, for_nodes = jax.lax.all_gather((users, for_nodes), _AXIS, tiled=True)
            if for_nodes is not None:
                state, owners = optimizer.update_embedding(state, owners, users, for_nodes / total)
            state = optimizer.update_params(state, jax.tree.map(lambda g: g / total, for_params))
            return state, owners, losses.at[index].set(loss / total)

        owners = jnp.zeros(0 if state.embedding is None else len(state.embedding), jnp.int32)
        start = (state, owners, jnp.zeros(len(batches.mask)))
        state, _, losses = jax.lax.fori_loop(0, count, step, start)
        return state, losses

    return _spread(train, devices, donate=True)


@functools.cache
def predict_program(network: Network, devices: Devices) -> Callable[..., Any]:
    """Returns `(weights, batches [steps, devices, ...], count) -> [steps, devices, slots, ...]`."""

    def predict(weights: Weights, batches: Batch, count: jax.Array) -> jax.Array:
        @jax.jit  # Traced once, for its shape and for the loop.
        def step(index: jax.Array) -> jax.Array:
            batch = jax.tree.map(lambda array: array[index], batches)
            embedded = embed(weights.embedding, batch.users)
            return network.outputs(weights.params, embedded, batch.inputs)

        empty = jnp.zeros((len(batches.mask), *step.eval_shape(count).shape))
        outputs = jax.lax.fori_loop(0, count, lambda i, outputs: outputs.at[i].set(step(i)), empty)
        return jax.lax.all_gather(outputs, _AXIS, axis=1)

    return _spread(predict, devices, donate=False)
