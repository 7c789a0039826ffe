"""Feeding the compiled programs: the host builds the next batches while the devices work."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from cascade_jax import _threads
from cascade_jax.training import batching
from cascade_jax.training.interface import Batch, Examples, Network, Weights
from cascade_jax.training.steps import Devices, predict_program, replicate

_TRAINING_DISPATCH_NODES = 2**17
# Nodes and cascades in a prediction batch: what stays in a CPU's cache, or fills an accelerator.
_CPU_BUDGET = (4096, 256)
_ACCELERATOR_BUDGET = (16384, 512)


class _Dispatch(NamedTuple):
    """The steps `plan` [steps, devices, slots] of one call, whose arrays have room for `length`."""

    plan: np.ndarray
    length: int
    capacity: int

    def collate(self, examples: Examples) -> tuple[Batch, Any]:
        """The batches [length, devices, ...] and the number of steps. Nothing reads the others."""

        def lengthened(steps: np.ndarray) -> np.ndarray:
            whole = np.zeros((self.length, *steps.shape[1:]), steps.dtype)
            whole[: len(steps)] = steps
            return whole

        batches = examples.collate(self.plan, self.capacity)
        if len(self.plan) < self.length:
            batches = jax.tree.map(lengthened, batches)
        return batches, np.int32(len(self.plan))


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Steps to run: their `plan` [steps, devices, slots] and node `capacity` [steps]."""

    plan: np.ndarray
    capacity: np.ndarray

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, steps: slice) -> Self:
        return type(self)(self.plan[steps], self.capacity[steps])

    @classmethod
    def of(cls, plan: np.ndarray, sizes: np.ndarray, usual: int | None = None) -> Self:
        """Sizes each step for cascades of `sizes`, at the `usual` capacity or the cheapest."""
        needed = batching.nodes_needed(plan, sizes)
        return cls(plan, batching.capacities(needed, usual or batching.usual_capacity(needed)))

    def runs(self, devices: Devices, max_total_nodes: int) -> Iterator[_Dispatch]:
        """Yields this process's share of each dispatch."""
        ours = [device.process_index == jax.process_index() for device in devices]
        runs = batching.dispatches(self.plan, self.capacity, max_total_nodes=max_total_nodes)
        return (_Dispatch(run[:, ours], length, capacity) for run, length, capacity in runs)

    def batches(self, examples: Examples, devices: Devices) -> Iterator[tuple[Batch, Any]]:
        """Yields the batches of each training dispatch, and the number of real steps in it."""
        return (run.collate(examples) for run in self.runs(devices, _TRAINING_DISPATCH_NODES))


def _first_device() -> Devices:
    return (jax.local_devices()[0],)


def placed(weights: Weights) -> Weights:
    """A copy where `predict` works by default, which it then need not make."""
    return replicate(weights, _first_device())


def predict(
    network: Network, weights: Weights, examples: Examples, devices: Devices | None = None
) -> np.ndarray:
    """The network's outputs [examples, ...], on this process's first device by default."""
    devices = devices or _first_device()
    max_nodes, slots = _CPU_BUDGET if devices[0].platform == "cpu" else _ACCELERATOR_BUDGET
    sizes = examples.sizes
    plan = batching.plan_by_budget(sizes, max_nodes=max_nodes, slots=slots, devices=len(devices))
    schedule = Schedule.of(plan, sizes, max_nodes)
    program = predict_program(network, devices)
    weights = replicate(weights, devices)

    def run_one(run: _Dispatch) -> np.ndarray:
        return np.asarray(program(weights, *run.collate(examples)))[: len(run.plan)]

    # A dispatch keeps about one core busy. Several devices must meet their collectives in order.
    runs = schedule.runs(devices, 16 * max_nodes)
    by_slot = np.concatenate(_threads.each(run_one, runs, most=8 if len(devices) == 1 else 1))
    return by_slot[plan != batching.EMPTY]
