"""Every derivative that is written by hand, against finite differences in float64.

Those of the point processes are in test_hawkes_fitting.py.
"""

import flax.linen as nn
import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from cascade_jax.data.events import offsets_of
from cascade_jax.layers import temporal
from cascade_jax.layers.graphsage import neighbour_max
from cascade_jax.layers.pooling import segment_max
from cascade_jax.models.baselines.deephawkes import Forest, GruCell, path_states

SIZES = np.array([20, 1, 7])


@pytest.fixture
def normal():
    with jax.enable_x64():
        yield np.random.default_rng(0).standard_normal


def check(function, *arguments):
    for index, argument in enumerate(arguments):  # Alone, so that no other can hide a zero.

        def of_one(x, index=index):
            return function(*arguments[:index], x, *arguments[index + 1 :])

        check_grads(jax.jit(of_one), (argument,), order=1, modes=["rev"], eps=1e-6)


@pytest.mark.parametrize("one_lane", [True, False])
def test_the_lstm_by_its_weights_and_its_inputs(normal, one_lane, monkeypatch):
    monkeypatch.setattr(temporal, "one_lane", lambda: one_lane)
    lanes = temporal.pack_lanes(normal((28, 3)), offsets_of(SIZES)[:-1], SIZES, max_nodes=32)
    module = temporal.SampledLstm(4)
    shapes = jax.eval_shape(module.init, jax.random.key(0), lanes)
    check(
        lambda params, inputs: module.apply(params, lanes._replace(inputs=inputs)),
        jax.tree.map(lambda x: normal(x.shape) / 2, shapes),
        np.float64(lanes.inputs),
    )


def test_a_layer_before_the_lstm_learns():
    class Network(nn.Module):
        @nn.compact
        def __call__(self, lanes):
            inputs = nn.Dense(2, name="before")(lanes.inputs)
            return temporal.SampledLstm(4)(lanes._replace(inputs=inputs)).sum()

    lanes = temporal.pack_lanes(np.ones((28, 3)), offsets_of(SIZES)[:-1], SIZES, max_nodes=32)
    params = jax.jit(Network().init)(jax.random.key(0), lanes)
    assert jax.jit(jax.grad(Network().apply))(params, lanes)["params"]["before"]["kernel"].all()


def test_the_largest_neighbour_even_of_padding(normal):
    parent = jax.numpy.array([6, 0, 0, 2, 6, 6, 6])  # 1 - 0 - 2 - 3, a lone node, and padding.
    check(lambda messages: neighbour_max(messages, parent), np.abs(normal((7, 5))))


def test_the_largest_in_a_segment(normal):
    segments = jax.numpy.array([0, 0, 0, 2, 3, 3])
    check(lambda values: segment_max(values, segments, 5), normal((6, 4)))


def test_the_gru_along_paths(normal):
    forest = Forest(
        parent=jax.numpy.array([-1, -1, 0, 0, 1, 2, -1, -1]),
        bounds=jax.numpy.array([0, 2, 5, 6, 6, 6, 6, 6, 6]),
    )
    cell = GruCell(normal((3, 6)), normal((3, 3)))
    check(lambda cell, projected: path_states(cell, projected, forest)[:6], cell, normal((8, 9)))
