"""A network starts from the initialisers that its modules declare."""

import os
import subprocess
import sys

import flax.linen as nn
import numpy as np
import pytest
from builders import random_cascades, tiny_config

from cascade_jax.models.registry import model_class
from cascade_jax.training.initial import initial_params


def params_of(seed):
    dense = nn.Dense(8, kernel_init=nn.initializers.orthogonal())
    module = nn.Sequential((dense, nn.LayerNorm()))
    return initial_params(module, np.random.default_rng(seed), np.zeros((1, 8), np.float32))


def test_a_layer_of_ones_own_gets_what_it_declares():
    params = params_of(0)
    kernel = params["layers_0"]["kernel"]
    np.testing.assert_allclose(kernel.T @ kernel, np.eye(8), atol=1e-5)  # Float32 rounding.
    np.testing.assert_array_equal(params["layers_1"]["scale"], 1)
    assert kernel.flags.writeable
    assert not np.allclose(kernel, params_of(1)["layers_0"]["kernel"])


def test_a_seed_gives_the_same_weights_in_another_process_with_more_devices():
    program = "from test_initial import params_of as f; print(f(0)['layers_0']['kernel'].tolist())"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == str(params_of(0)["layers_0"]["kernel"].tolist())


def test_the_baselines_start_as_their_authors_do():
    deephawkes, cascn = (
        model_class(name)
        .initial(tiny_config(model__name=name), random_cascades([3]))
        .weights.params
        for name in ("deephawkes", "cascn")
    )
    np.testing.assert_array_equal(deephawkes["gru"]["gru_bias"], np.repeat([1, 1, 0], 64))
    assert deephawkes["head"]["Dense_0"]["kernel"].std() == pytest.approx(0.01, rel=0.1)
    assert [cascn["states"].min(), cascn["states"].max()] == pytest.approx([-0.1, 0.1], abs=0.001)
