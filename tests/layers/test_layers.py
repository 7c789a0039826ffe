"""The paper's network, which the layers make up."""

import math

import jax
import numpy as np
import pytest
from builders import random_cascades, tiny_config

from cascade_jax.layers import GraphSage, Lstm, lanes
from cascade_jax.models.paper import PaperModel
from cascade_jax.models.paper.network import SageLstm
from cascade_jax.training import steps
from cascade_jax.training.batching import EMPTY

VARIANTS = ["sage_lstm", "vgraph", "vgraph_mean", "vtemporal"]
SIZES = [1, 2, 9, 10, 25, 119, 1, 230]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def by_the_book(model, examples, cascades, index):
    """The paper's formulas for one cascade, as loops in float64."""
    name = model.config.model.name
    params = jax.tree.map(np.float64, model.weights.params)
    part = slice(*examples.offsets[index : index + 2])
    parent, age = cascades.events.parent[part], cascades.events.age[part]
    size, encodings = len(age), []
    if name != "vtemporal":
        h = model.weights.embedding[examples.rows[part]].astype(float)
        for layer in (params["sage_1"], params["sage_2"]):
            sent = sigmoid(h @ layer["message"]["kernel"] + layer["message"]["bias"])
            m = np.zeros_like(sent)
            for v in range(size):
                if near := [u for u in range(size) if parent[u] == v or parent[v] == u]:
                    m[v] = sent[near].max(axis=0)
            both = np.vstack([layer["own"]["kernel"], layer["neighbours"]["kernel"]])
            h = sigmoid(np.hstack([h, m]) @ both)
        if name == "vgraph_mean":
            encodings.append(h.mean(axis=0))
        else:
            scores = h @ params["pool"]["direction"] / np.linalg.norm(params["pool"]["direction"])
            kept = np.argsort(-scores, kind="stable")[: math.ceil(size / 2)]
            encodings.append((np.tanh(scores)[:, None] * h)[kept].max(axis=0))
    if name in ("sage_lstm", "vtemporal"):
        cell, c, h, total = params["lstm"]["cell"], np.zeros(16), np.zeros(16), np.zeros(16)
        read = sorted({n * 10**m for n in range(1, 11) for m in range(3)})
        for position, gap in enumerate(np.diff(age, prepend=0) / 10, start=1):
            i, f, g, o = (
                gap * cell["i" + k]["kernel"][0]
                + h @ cell["h" + k]["kernel"]
                + cell["h" + k]["bias"]
                for k in "ifgo"
            )
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            if position in read:
                total += params["lstm"]["alpha"][read.index(position)] * h
        encodings.append(total)
    hidden = np.concatenate(encodings) @ params["hidden"]["kernel"] + params["hidden"]["bias"]
    return (np.maximum(hidden, 0) @ params["output"]["kernel"] + params["output"]["bias"])[0]


def scrambled(name, cascades):
    """A model with no weight at its initial value, so that each one matters."""
    config = tiny_config(model__name=name, model__pool_ratio=0.5)
    model = PaperModel.initial(config, cascades)
    random = np.random.default_rng(0)
    weights = jax.tree.map(lambda w: random.normal(0, 0.4, w.shape).astype("f"), model.weights)
    return PaperModel(config, model.users, weights)


def outputs_and_gradients(model, examples, plan, max_nodes):
    @jax.jit
    def both(weights, batch):
        embedded = steps.embed(weights.embedding, batch.users)
        outputs = model.network.outputs(weights.params, embedded, batch.inputs)
        return outputs, steps.gradients(model.network, weights.params, embedded, batch)[1]

    return jax.device_get(both(model.weights, examples.collate(np.array(plan), max_nodes)))


@pytest.mark.parametrize("name", VARIANTS)
def test_outputs_follow_the_papers_formulas(name):
    cascades = random_cascades([*SIZES, 1100])
    model = scrambled(name, cascades)
    examples = model.encode(cascades)
    found, _ = outputs_and_gradients(model, examples, range(len(cascades)), 1500)
    expected = [by_the_book(model, examples, cascades, i) for i in range(len(cascades))]
    np.testing.assert_allclose(found, expected, atol=2e-5)  # Float32 against float64.


def test_padding_neighbours_and_lanes_change_nothing(monkeypatch):
    cascades = random_cascades(SIZES)
    model = scrambled("sage_lstm", cascades)
    examples = model.encode(cascades)
    order = list(range(len(SIZES)))
    tight, (tight_gradients, _) = outputs_and_gradients(model, examples, order, sum(SIZES) + 1)
    for one_lane in (True, False):
        monkeypatch.setattr(lanes, "one_lane", lambda one_lane=one_lane: one_lane)
        plan = [EMPTY, *order[::-1], EMPTY, EMPTY]
        loose, (gradients, _) = outputs_and_gradients(model, examples, plan, 1024)
        np.testing.assert_allclose(loose[1:-2][::-1], tight, atol=2e-6)
        for found, wanted in zip(*map(jax.tree.leaves, (gradients, tight_gradients)), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("case", ["tied", "very negative", "saturated"])
def test_awkward_cascades_give_finite_values_and_gradients(case):
    cascades = random_cascades([1, 1, 6, 30])
    model = scrambled("sage_lstm", cascades)
    params, embedding = model.weights
    if case == "tied":  # Every user unseen, so that like nodes have like scores.
        model = PaperModel(model.config, model.users[:0], model.weights)
    elif case == "very negative":
        params["pool"]["direction"][:] = -1e6
        params["sage_2"]["own"]["kernel"][:] = 50
    else:
        embedding *= 1e4
    found = outputs_and_gradients(model, model.encode(cascades), [0, 1, 2, 3, EMPTY], 64)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))


class TwoLstms(SageLstm):
    def temporal_encoding(self, sequences):
        return super().temporal_encoding(Lstm(self.lstm_width, name="first_lstm")(sequences))


class ThreeHops(SageLstm):
    def graph_layers(self):
        return [*super().graph_layers(), GraphSage(self.graph_width, name="sage_3")]


@pytest.mark.parametrize(("subclass", "added"), [(TwoLstms, "first_lstm"), (ThreeHops, "sage_3")])
def test_a_subclass_adds_a_layer_that_learns(subclass, added):
    class Model(PaperModel):
        @property
        def network(self):
            return subclass.from_config(self.config.model)

    cascades = random_cascades([1, 12, 30])
    model = Model.initial(tiny_config(model__name="sage_lstm"), cascades)
    _, (gradients, _) = outputs_and_gradients(model, model.encode(cascades), [0, 1, 2], 64)
    assert added in gradients
    assert all(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(gradients))
