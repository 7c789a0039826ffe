"""The graph layers on graphs of any kind, against NumPy loops and finite differences."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

from cascade_jax.layers import GraphSage, TopKPool, mean_pool
from cascade_jax.layers.pooling import _top_k_mask


def graph(nodes, edges=()):
    senders, receivers = np.array(edges, np.int32).reshape(-1, 2).T
    nodes = np.array(nodes, np.float32).reshape(-1, 2)
    counts = np.array([len(nodes)]), np.array([len(senders)])
    return jraph.GraphsTuple(nodes, None, receivers, senders, None, *counts)


@st.composite
def any_graph(draw):
    """Loops, cycles, repeated edges and repeated nodes all come up."""
    nodes = draw(st.lists(st.sampled_from([(0, 0), (1, -2), (0.5, 3), (-1, -1)]), max_size=6))
    ends = st.integers(0, max(len(nodes) - 1, 0))
    return graph(nodes, draw(st.lists(st.tuples(ends, ends), max_size=8 if nodes else 0)))


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, graphs, ratio=None):
        graphs = GraphSage(3, name="sage")(graphs)
        return jnp.hstack([TopKPool(name="pool")(graphs, ratio), mean_pool(graphs)])


RANDOM = np.random.default_rng(0)
CYCLE = graph(RANDOM.normal(size=(5, 2)), [(0, 1), (1, 2), (2, 0), (0, 1), (2, 2), (3, 1)])
VARIABLES = jax.tree.map(
    lambda leaf: RANDOM.normal(size=leaf.shape).astype(np.float32),
    jax.eval_shape(Encoder().init, jax.random.key(0), CYCLE),
)
encode = jax.jit(Encoder().apply)


def by_loops(one, ratio):
    sage, direction = VARIABLES["params"]["sage"], VARIABLES["params"]["pool"]["direction"]
    if not len(one.nodes):
        return np.zeros(6)
    sent = 1 / (1 + np.exp(-one.nodes @ sage["message"]["kernel"] - sage["message"]["bias"]))
    received = np.zeros_like(sent)
    for sender, receiver in zip(one.senders, one.receivers, strict=True):
        received[receiver] = np.maximum(received[receiver], sent[sender])
    logits = one.nodes @ sage["own"]["kernel"] + received @ sage["neighbours"]["kernel"]
    nodes = 1 / (1 + np.exp(-logits))
    scores = nodes @ direction / np.linalg.norm(direction)
    kept = np.argsort(-scores, kind="stable")[: math.ceil(ratio * len(scores))]
    return np.append((np.tanh(scores)[:, None] * nodes)[kept].max(axis=0), nodes.mean(axis=0))


@given(st.lists(any_graph(), min_size=1, max_size=4), st.sampled_from([0.01, 0.5, 0.9, 1.0]))
def test_padded_batches_give_what_loops_give_for_each_graph(graphs, ratio):
    padded = jraph.pad_with_graphs(jraph.batch_np(graphs), n_node=25, n_edge=32, n_graph=6)
    found = np.asarray(encode(VARIABLES, padded, ratio))
    assert found.shape == (6, 6)
    np.testing.assert_allclose(
        found[: len(graphs)], [by_loops(x, ratio) for x in graphs], atol=1e-5
    )
    assert not found[len(graphs) + 1 :].any()


@pytest.mark.parametrize(
    "one", [CYCLE, graph([1, 2, 3, 4]), graph([])], ids=["any", "bare", "empty"]
)
def test_graphs_need_no_padding(one):
    np.testing.assert_allclose(encode(VARIABLES, one), [by_loops(one, 0.9)], atol=1e-5)


def test_numpy_arrays_work_without_jit_and_other_fields_pass_through():
    given = CYCLE._replace(senders=None, receivers=None, globals="kept")
    found = GraphSage(3).apply({"params": VARIABLES["params"]["sage"]}, given)
    assert found.globals == "kept"
    expected = by_loops(graph(CYCLE.nodes), 0.9)[3:]
    np.testing.assert_allclose(found.nodes.mean(axis=0), expected, atol=1e-5)


def test_stacked_graphs_work_under_vmap():
    both = [CYCLE, CYCLE._replace(senders=CYCLE.receivers, receivers=CYCLE.senders)]
    stacked = jax.tree.map(lambda *x: np.stack(x), *both)
    found = jax.jit(jax.vmap(Encoder().apply, (None, 0)))(VARIABLES, stacked)
    np.testing.assert_allclose(found[:, 0], [by_loops(x, 0.9) for x in both], atol=1e-5)


def test_derivatives_of_both_modes_and_orders_match_finite_differences():
    def of(variables, nodes):
        return Encoder().apply(variables, CYCLE._replace(nodes=nodes), 0.5)

    with jax.enable_x64():
        check_grads(jax.jit(of), jax.tree.map(np.float64, (VARIABLES, CYCLE.nodes)), 2, eps=1e-6)


def test_tied_maxima_share_the_gradient_and_dropped_nodes_get_none():
    def of(nodes):
        return TopKPool(0.5).apply({"params": {"direction": np.float32([1, 0])}}, nodes)[0, 1]

    tied = graph([(1, 2), (1, 2), (1, 2), (1, 5)])
    found = jax.jit(jax.grad(lambda nodes: of(tied._replace(nodes=nodes))))(tied.nodes)
    np.testing.assert_allclose(found[:, 1], np.tanh(1) * np.array([0.5, 0.5, 0, 0]), rtol=1e-6)


@pytest.mark.parametrize(("size", "ratio", "kept"), [(25, 0.6, 16), (4, 0.5, 2), (4, 1.0, 4)])
def test_top_k_counts_in_float32_and_breaks_ties_by_position(size, ratio, kept):
    tied = graph([(1, node) for node in range(size)])
    found = jax.jit(TopKPool(ratio).apply)({"params": {"direction": np.float32([1, 0])}}, tied)
    assert found[0, 1] / found[0, 0] == pytest.approx(kept - 1)


def test_a_count_is_not_a_ratio():
    with pytest.raises(ValueError, match=r"ratio \(5\)"):
        TopKPool(5).init(jax.random.key(0), CYCLE)


score_values = st.sampled_from([-1e30, -2.5, -0.0, 0.0, 1e-3, 1.0, 1.0000001, 7.0])


@given(st.lists(st.lists(score_values, max_size=10), min_size=4, max_size=4), st.floats(0.01, 1))
def test_integer_sorts_keep_the_nodes_that_a_stable_sort_would(graphs, ratio):
    graphs = [*graphs, [0.0] * (41 - sum(map(len, graphs)))]
    n_node, expected = np.array([len(scores) for scores in graphs]), []
    num_kept = np.ceil(ratio * n_node).astype(int)
    for scores, count in zip(graphs, num_kept, strict=True):
        kept = np.argsort(-np.float32(scores), kind="stable")[:count]
        expected += [node in kept for node in range(len(scores))]
    last = np.maximum(np.cumsum(n_node) - n_node + num_kept - 1, 0)
    found = jax.jit(_top_k_mask)(
        np.float32(np.concatenate(graphs)), np.repeat(range(5), n_node), last
    )
    assert found.tolist() == expected
