"""DeepCas, DeepHawkes and CasCN against their plain forms, written out in NumPy."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
from builders import random_cascades, tiny_config
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from cascade_jax.data.events import observe
from cascade_jax.data.events.global_graph import GlobalGraph
from cascade_jax.models import vocabulary
from cascade_jax.models.baselines import deephawkes, walks
from cascade_jax.models.baselines.laplacian import laplacian_rows
from cascade_jax.models.baselines.layers import GruCell
from cascade_jax.models.registry import model_class
from cascade_jax.training import steps
from cascade_jax.training.batching import EMPTY

NAMES = ("deepcas", "deephawkes", "cascn")
SIZES = [1, 2, 9, 5, 23, 300, 14]
MAX_NODES = 23  # CasCN's: it cuts one cascade, and the rest need several tiles.
trees = st.lists(st.floats(0, 1, exclude_max=True), max_size=25).map(
    lambda shares: [-1, *(int(share * node) for node, share in enumerate(shares, 1))]
)


def with_parents(*forest):
    events = random_cascades([len(tree) for tree in forest]).events
    return dataclasses.replace(events, parent=np.concatenate(forest).astype(np.int32))


@functools.cache
def scrambled(name):
    """A model with no weight at its initial value, so that each one matters, and its cascades."""
    cascades = random_cascades(SIZES)
    fields = {"model__max_nodes": MAX_NODES} if name == "cascn" else {}
    model = model_class(name).initial(tiny_config(model__name=name, **fields), cascades)
    random = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: random.normal(0, 0.2, w.shape).astype("f"), model.weights)
    return dataclasses.replace(model, weights=weights), cascades


@functools.cache
def computed(name, plan, max_nodes):
    model, cascades = scrambled(name)

    @jax.jit
    def both(weights, batch):
        embedded = steps.embed(weights.embedding, batch.users)
        layers = model.network.apply({"params": weights.params}, embedded, batch.inputs)
        return layers, steps.gradients(model.network, weights.params, embedded, batch)[1][0]

    batch = model.encode(cascades).collate(np.array(plan), max_nodes)
    return jax.device_get(both(model.weights, batch))


def tight(name):
    model, cascades = scrambled(name)
    return computed(name, tuple(range(len(SIZES))), int(model.encode(cascades).sizes.sum()) + 1)


def gru_states(weights, sequence):
    width, states = len(weights["candidate"]), []
    state = np.zeros(width)
    kernel, bias = weights["inputs"]["kernel"], weights["gru_bias"]
    for x in sequence:
        gates = np.vstack([kernel[:, : 2 * width], weights["gates"]])
        reset, keep = np.split(expit(np.append(x, state) @ gates + bias[: 2 * width]), 2)
        candidate = np.vstack([kernel[:, 2 * width :], weights["candidate"]])
        new = np.tanh(np.append(x, reset * state) @ candidate + bias[2 * width :])
        states.append(state := keep * state + (1 - keep) * new)
    return np.array(states)


def dense_laplacian(parent):
    size = len(parent)
    if size == 1:
        return np.ones(1), np.zeros((1, 1)), -np.ones((1, 1))
    links = np.zeros((size, size))
    links[np.maximum(parent, 0), np.arange(size)] = 1
    links[links.sum(axis=1) == 0] = 1 / size
    chances = 0.95 * links / links.sum(axis=1, keepdims=True) + 0.05 / size
    values, vectors = np.linalg.eig(chances.T)
    phi = np.real(vectors[:, np.argmax(values.real)])
    phi /= phi.sum()
    delta = np.diag(phi**0.5) @ (np.eye(size) - chances) @ np.diag(phi**-0.5)
    return phi, delta, 2 * delta / np.abs(np.linalg.eigvals(delta)).max() - np.eye(size)


def plain_deepcas(model, events, embedded):
    """Reads all 200 walks, repeats too."""
    params, size = model.weights.params, len(events.parent)
    drawn = walks.draw_walks(events, np.full(size, 0.01), count=200, length=10, seed=0)[0]
    share = expit(params["theta"][0]) ** ((1 + np.log(size)) / np.log(2))
    vector = 0
    for number, walk in enumerate(drawn):
        read = [params["pad"][0] if node < 0 else embedded[node] for node in walk]
        back = gru_states(params["backward"], read[::-1])[::-1]
        states = np.hstack([gru_states(params["forward"], read), back])
        vector += share * (1 - share) ** (number // 20) * softmax(params["positions"]) @ states
    return vector


def plain_deephawkes(model, events, embedded):
    """Reads each path from the root."""
    params, vector = model.weights.params, 0
    for node, age in enumerate(events.age):
        path = [node]
        while events.parent[path[0]] >= 0:
            path.insert(0, events.parent[path[0]])
        vector += params["decay"][int(6 * age / 10)] * gru_states(params["gru"], embedded[path])[-1]
    return vector


def plain_cascn(model, events, embedded):
    """Builds each snapshot."""
    params, parent = model.weights.params, events.parent[:MAX_NODES]
    laplacian = dense_laplacian(parent)[2]
    snapshot = np.zeros((len(parent), MAX_NODES))
    hidden = cell = np.zeros((len(parent), 32))
    vector = 0
    for node in range(len(parent)):
        snapshot[max(parent[node], 0), node] = 1
        gates = params["bias"]
        for x, w in [(snapshot, params["snapshots"].swapaxes(0, 1)), (hidden, params["states"])]:
            gates = gates + x @ w[0] + laplacian @ x @ w[1]
        enter, forget, leave, candidate = np.split(gates, 4, axis=1)
        cell = expit(forget) * cell + expit(enter) * np.tanh(candidate)
        hidden = expit(leave) * np.tanh(cell)
        vector += params["decay"][int(6 * events.age[node] / 10)] * hidden.sum(axis=0)
    return vector


def plain_layers(name, params, row):
    """A cascade's vector and output."""
    model, cascades = scrambled(name)
    model = dataclasses.replace(model, weights=model.weights._replace(params=params))
    plain = {"deepcas": plain_deepcas, "deephawkes": plain_deephawkes, "cascn": plain_cascn}[name]
    events, table = cascades.events.take(np.array([row])), model.weights.embedding
    embedded = None if table is None else table[vocabulary.embedding_rows(events, model.users)]
    output = vector = plain(model, events, embedded)
    for number, layer in enumerate(params["head"].values()):
        output = (np.maximum(output, 0) if number else output) @ layer["kernel"] + layer["bias"]
    return vector, output


@pytest.mark.parametrize("name", NAMES)
def test_outputs_equal_the_plain_form(name):
    (model, cascades), (layers, _) = scrambled(name), tight(name)
    for row in range(len(cascades)):
        vector, output = plain_layers(name, model.weights.params, row)
        close = 2e-5 * np.abs(vector).max()  # Float32 against float64.
        np.testing.assert_allclose(layers["vector"][row], vector, atol=close)
        np.testing.assert_allclose(layers["output"][row], output[0], atol=10 * close)


@pytest.mark.parametrize("name", NAMES)
def test_padding_and_neighbours_change_nothing(name):
    layers, gradients = tight(name)
    loose, loose_gradients = computed(name, (EMPTY, *range(len(SIZES))[::-1], EMPTY, EMPTY), 1024)
    np.testing.assert_allclose(loose["output"][1:-2][::-1], layers["output"], rtol=1e-4, atol=1e-5)
    for found, wanted in zip(*map(jax.tree.leaves, (loose_gradients, gradients)), strict=True):
        assert np.abs(wanted).max() > 0
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
    alone, _ = computed(name, (2, *[EMPTY] * (len(SIZES) + 2)), 1024)
    np.testing.assert_allclose(alone["output"][0], layers["output"][2], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_equal_differences_of_the_plain_form(name):
    """Each array of weights is moved along its own gradient, plus a random direction."""
    model, cascades = scrambled(name)
    _, gradients = computed(name, (2, *[EMPTY] * (len(SIZES) + 2)), 1024)
    leaves, tree = jax.tree.flatten(jax.tree.map(np.float64, model.weights.params))
    random = np.random.default_rng(0)

    def loss(index, move):
        moved = [x + move if i == index else x for i, x in enumerate(leaves)]
        return (plain_layers(name, tree.unflatten(moved), 2)[1][0] - cascades.log2_growth[2]) ** 2

    start = loss(0, 0)
    for index, gradient in enumerate(jax.tree.leaves(gradients)):
        direction = gradient / np.abs(gradient).max() + random.normal(0, 0.3, gradient.shape)
        wanted = (loss(index, 1e-8 * direction) - start) / 1e-8
        assert (gradient * direction).sum() == pytest.approx(wanted, rel=2e-3)  # Float32.


def test_the_tree_grus_gradient_equals_autodiff_through_a_node_at_a_time():
    model, cascades = scrambled("deephawkes")
    star = dataclasses.replace(cascades, events=with_parents([-1, *[0] * 99, *range(1, 255)]))
    examples = model.encode(observe(star.events, 10.0, 100.0))  # Levels of more than one block.
    forest = examples.collate(np.array([0]), 356).inputs.forest
    random = np.random.default_rng(0)
    shapes = [(4, 8), (4, 4), (356, 12), (354, 4)]
    gates, candidate, projected, mix = (random.normal(size=s).astype("f") for s in shapes)

    def stepwise(cell, projected, forest):
        def step(states, node):
            new = cell.step(projected[node][None], states[forest.parent[node]][None])
            return states.at[node].set(new[0]), None

        return jax.lax.scan(step, jnp.zeros((356, 4)), jnp.arange(354))[0]

    found, wanted = (
        jax.jit(jax.grad(lambda *given, f=f: (f(*given)[:354] * mix).sum(), (0, 1)))(
            GruCell(gates, candidate), projected, forest
        )
        for f in (deephawkes.path_states, stepwise)
    )
    for ours, theirs in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def test_deephawkes_drops_out_only_in_training():
    model, cascades = scrambled("deephawkes")
    examples = model.encode(cascades)
    assert examples.kept is None
    first, again, second = (model.perturb(examples, epoch).kept for epoch in (0, 0, 1))
    assert (first == again).all() and (first != second).any()
    assert first.mean() == pytest.approx(0.8, abs=0.02)


def test_the_laplacian_of_a_worked_case():
    phi, delta, _ = dense_laplacian([-1, 0, 0, 1])
    np.testing.assert_allclose(phi, [0.2158, 0.2158, 0.2158, 0.3525], atol=1e-4)
    rows = laplacian_rows(with_parents([-1, 0, 0, 1]))[0]
    for found in (delta, np.eye(4) - rows.transitions()):
        np.testing.assert_allclose(found[0], [0.6708, -0.3292, -0.3292, -0.0098], atol=1e-4)
    np.testing.assert_allclose(2 / rows.gain, 1.1583, atol=1e-4)


@given(trees)
def test_merging_sibling_leaves_keeps_the_laplacians_action(parent):
    rows = laplacian_rows(with_parents(parent))[0]
    kinds = [node if node == 0 or node in parent else (up,) for node, up in enumerate(parent)]
    row = np.array([list(dict.fromkeys(kinds)).index(kind) for kind in kinds])
    assert rows.count.tolist() == np.bincount(row).tolist()
    values = np.random.default_rng(0).normal(size=len(rows.count))
    wanted = dense_laplacian(parent)[2] @ values[row]
    # Repeated eigenvalues are found only roughly, by either form.
    np.testing.assert_allclose((rows.laplacian() @ values)[row], wanted, atol=1e-3)


@given(trees, trees)
def test_walks_follow_the_rules_whatever_their_neighbours(parent, other):
    def draw(*forest):
        events = with_parents(*forest)
        return walks.draw_walks(events, 1.0 + events.parent % 3, count=20, length=3, seed=0)[-1]

    drawn, size = draw(parent), len(parent)
    np.testing.assert_array_equal(np.maximum(draw(other, parent) - len(other), -1), drawn)
    starts, inner = drawn[:, 0].tolist(), {0} | set(parent[1:])
    assert len(set(starts[:size])) == min(size, 20)
    for first in range(size, 20, len(inner)):
        turn = starts[first : first + len(inner)]
        assert set(turn) <= inner and len(set(turn)) == len(turn)
    for walk in drawn:
        path = walk[walk >= 0].tolist()
        assert walk[: len(path)].tolist() == path and [parent[x] for x in path[1:]] == path[:-1]
        assert len(path) == 3 or path[-1] not in parent


def test_walks_start_and_move_in_proportion_to_the_weights():
    events, weight = with_parents([-1, 0, 0, 1]), np.array([0, 1.0, 3.0, 2.0])
    drawn = np.array(
        [walks.draw_walks(events, weight, count=1, length=2, seed=x)[0, 0] for x in range(1500)]
    )
    assert np.mean(drawn[:, 0] == 0) == pytest.approx(4 / 6.02, abs=0.04)
    assert np.mean(drawn[drawn[:, 0] == 0, 1] == 2) == pytest.approx(3 / 4, abs=0.04)


def test_a_training_cascade_is_weighed_without_its_own_edges():
    events = with_parents([-1, 0, 1], [-1, 0, 1])
    events = dataclasses.replace(events, user=np.array([7, 8, 9, 7, 8, 5], np.int32))
    graph, children = walks.UserGraph.counted(events), [1, 2, 4, 5]
    for kind, as_new, as_counted in [
        ("edge", [2, 1, 2, 1], [1, 0, 1, 0]),
        ("degree", [1, 0, 1, 0], [1, 0, 1, 0]),
        ("global_degree", [2, 0, 2, 0], [1, 0, 1, 0]),
    ]:
        for counted, wanted in [(False, as_new), (True, as_counted)]:
            found = graph.weights(events, kind, counted=counted)[children]
            np.testing.assert_allclose(found, np.add(wanted, 0.01))


@given(trees, trees, st.sampled_from(["edge", "global_degree"]))
def test_repeated_users_are_weighed_by_the_other_cascades_alone(parent, other, kind):
    events = with_parents(parent, other)
    events = dataclasses.replace(events, user=events.user % 6 - 1)
    one, rest = (events.take(np.array([row])) for row in (0, 1))
    found = walks.UserGraph.counted(events).weights(events, kind, counted=True)
    wanted = walks.UserGraph.counted(rest).weights(one, kind)
    np.testing.assert_allclose(found[1 : len(parent)], wanted[1:])
    in_both = {str(user) for user in set(one.user) & set(rest.user) - {-1}}
    assert set(vocabulary.build_vocabulary(events, min_count=2).to_pylist()) == in_both


def test_a_given_graph_weighs_users_by_name():
    events = dataclasses.replace(with_parents([-1, 0, 1]), user=np.array([7, 8, 9], np.int32))
    source, target = pa.array(["7", "8", "9"]), pa.array(["8", "x", "8"])
    graph = walks.UserGraph.given(
        GlobalGraph(source=source, target=target, weight=np.array([2.5, 4.0, 1.0]))
    )
    np.testing.assert_allclose(graph.weights(events, "edge")[1:], [2.51, 0.01])
