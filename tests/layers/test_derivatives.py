"""The recurrent networks' hand-written derivatives, against finite differences in float64.

Those of the point processes are in test_hawkes_fitting.py.
"""

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from cascade_jax.data.ragged import offsets_of
from cascade_jax.layers import Lstm, pack_lanes
from cascade_jax.layers.lanes import run_lanes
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


def test_both_of_the_lstms_states_by_its_weights_and_its_inputs(normal):
    lanes = pack_lanes(normal((28, 3)), offsets_of(SIZES)[:-1], SIZES, max_total=32, max_length=20)[
        0
    ]
    shapes = jax.eval_shape(Lstm(4).init, jax.random.key(0), lanes)["params"]["cell"]
    check(
        lambda params, values: run_lanes(params, lanes._replace(values=values)),
        jax.tree.map(lambda x: normal(x.shape) / 2, shapes),
        np.float64(lanes.values),
    )


def test_the_gru_along_paths(normal):
    forest = Forest(
        parent=jax.numpy.array([-1, -1, 0, 0, 1, 2, -1, -1]),
        bounds=jax.numpy.array([0, 2, 5, 6, 6, 6, 6, 6, 6]),
    )
    cell = GruCell(normal((3, 6)), normal((3, 3)))
    check(lambda cell, projected: path_states(cell, projected, forest)[:6], cell, normal((8, 9)))
