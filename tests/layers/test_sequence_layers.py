"""The LSTMs: padded arrays against a NumPy loop, and lanes against padded arrays."""

import pathlib
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy.special import expit

from cascade_jax.layers import GraphSage, Lstm, SampledLstm, lanes, pack_lanes

READ = sorted({n * 10**m for n in range(1, 11) for m in range(3)})


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def random_variables(module):
    shapes = jax.eval_shape(module.init, jax.random.key(0), normal(1, 1, 2), np.ones(1, int))
    random = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: random.normal(0, 0.5, leaf.shape).astype("f"), shapes)


class Stack(nn.Module):
    @nn.compact
    def __call__(self, inputs, lengths=None):
        return SampledLstm(3)(Lstm(4)(inputs, lengths), lengths)


VARIABLES, STACK = random_variables(SampledLstm(3)), random_variables(Stack())


def by_a_loop(sequence):
    cell, alpha = VARIABLES["params"]["cell"], VARIABLES["params"]["alpha"]
    c, h, total = np.zeros((3, 3))
    for position, x in enumerate(sequence, start=1):
        i, f, g, o = (
            x @ cell["i" + k]["kernel"] + h @ cell["h" + k]["kernel"] + cell["h" + k]["bias"]
            for k in "ifgo"
        )
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        if position in READ:
            total += alpha[READ.index(position)] * h
    return total


@pytest.mark.parametrize("steps", [0, 7, 1100])
def test_any_number_of_steps_gives_what_a_loop_gives(steps):
    inputs, lengths = normal(4, steps, 2), np.array([0, steps // 2, steps, steps + 5])
    expected = [by_a_loop(x[:length]) for x, length in zip(inputs, lengths, strict=True)]
    found = jax.jit(SampledLstm(3).apply)(VARIABLES, inputs, lengths)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@jax.jit
def outputs_and_gradients(inputs, lengths=None):
    def of(variables, values):
        given = inputs._replace(values=values) if lengths is None else values
        return Stack().apply(variables, given, lengths)

    outputs, pull = jax.vjp(of, STACK, inputs.values if lengths is None else inputs)
    return outputs, *pull(jnp.cos(3 * outputs))


def assert_close(found, expected):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), found, expected)


any_lengths = st.lists(st.integers(0, 23), min_size=3, max_size=3).map(np.array)


@given(any_lengths, st.sampled_from([np.nan, np.inf, 1e30]))
def test_padding_touches_neither_values_nor_gradients(lengths, garbage):
    inputs, real = normal(3, 23, 2), (np.arange(23) < lengths[:, None])[..., None]
    found = outputs_and_gradients(np.where(real, inputs, np.float32(garbage)), lengths)
    assert_close(found, outputs_and_gradients(inputs, lengths))
    assert not np.where(real, 0, found[2]).any()


@pytest.mark.parametrize("one_lane", [True, False])
@given(lengths=any_lengths)
def test_lanes_equal_flaxs_rnn_in_values_and_all_gradients(one_lane, lengths):
    inputs = normal(3, 23, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "one_lane", lambda: one_lane)
        packed, event = pack_lanes(
            inputs.reshape(-1, 2), 23 * np.arange(3), lengths, max_total=69, max_length=23, fill=7
        )
        found = outputs_and_gradients(packed)
    outputs, for_weights, for_inputs = jax.device_get(outputs_and_gradients(inputs, lengths))
    for_steps = np.where(event[..., None] >= 0, for_inputs.reshape(-1, 2)[event], 0)
    assert_close(found, (outputs, for_weights, for_steps))
    assert (packed.slot == np.where(event >= 0, event // 23, 3)).all()


def test_arrays_allow_forward_and_second_derivatives():
    def of(inputs):
        return SampledLstm(3).apply(VARIABLES, inputs, np.array([2, 4]))

    with jax.enable_x64():
        check_grads(jax.jit(of), (np.float64(normal(2, 4, 2)),), 2, modes=["fwd"], eps=1e-6)


@pytest.mark.parametrize("lengths", [None, np.ones((2, 1))])
def test_lengths_must_fit_the_inputs(lengths):
    with pytest.raises(ValueError, match=r"lengths \[batch\]"):
        SampledLstm(3).apply(VARIABLES, normal(2, 4, 2), lengths)


@pytest.mark.parametrize("layer", [Lstm, GraphSage])
def test_init_gives_zero_biases_and_a_variance_of_one_over_fan_in(layer):
    values, one = normal(1, 64), np.ones(1, int)
    graphs = jraph.GraphsTuple(values, None, None, None, None, one, 0 * one)
    packed = pack_lanes(values, 0 * one, one, max_total=1, max_length=1)[0]
    key = jax.random.key(0, impl="rbg")  # The quickest to compile.
    variables = jax.jit(layer(64).init)(key, packed if layer is Lstm else graphs)
    for path, leaf in jax.tree.leaves_with_path(jax.device_get(variables)):
        assert leaf.std() == pytest.approx(0 if path[-1].key == "bias" else 1 / 8, rel=0.05)


def test_the_manuals_example_runs():
    page = pathlib.Path(__file__).parents[2] / "docs/reference/layers.md"
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1], names)
    assert names["encoding"].shape == (1, 12) and np.isfinite(names["encoding"]).all()
