import jax
import jraph
import numpy as np
import pyarrow as pa
from builders import random_cascades, size_lists
from hypothesis import given
from hypothesis import strategies as st

from cascade_jax.layers.graphsage import pack_graphs
from cascade_jax.models import vocabulary
from cascade_jax.training import batching
from cascade_jax.training.batching import EMPTY, Packing


def members(plan):
    return sorted(plan[plan != EMPTY].tolist())


@given(size_lists, st.integers(1, 20), st.integers(0, 5))
def test_an_epoch_holds_each_cascade_once_in_full_batches(sizes, batch_size, epoch):
    plan = batching.plan_epoch(sizes, batch_size=batch_size, seed=0, epoch=epoch)
    assert members(plan) == list(range(len(sizes)))
    assert (plan[:-1] != EMPTY).all()


@given(size_lists, st.integers(1, 20), st.integers(1, 5))
def test_sharing_out_keeps_each_batch(sizes, batch_size, devices):
    plan = batching.plan_epoch(sizes, batch_size=batch_size, seed=1, epoch=0)
    shared = batching.share_out(plan, sizes, devices=devices)
    assert shared.shape[1] == devices
    assert [members(batch) for batch in shared] == [members(batch) for batch in plan]


@given(size_lists, st.integers(2, 64), st.integers(1, 8), st.integers(1, 3))
def test_a_budget_keeps_order_and_is_exceeded_only_alone(sizes, max_nodes, slots, devices):
    plan = batching.plan_by_budget(sizes, max_nodes=max_nodes, slots=slots, devices=devices)
    assert plan[plan != EMPTY].tolist() == list(range(len(sizes)))
    for batch in plan.reshape(-1, slots):
        assert sizes[members(batch)].sum() < max_nodes or len(members(batch)) == 1


@given(size_lists, st.integers(1, 500))
def test_dispatches_cover_the_plan_in_shapes_that_fit(sizes, budget):
    plan = batching.plan_epoch(sizes, batch_size=2, seed=0, epoch=0)[:, None]
    capacity = batching.capacities(batching.nodes_needed(plan, sizes), 16)
    runs = list(batching.dispatches(plan, capacity, max_total_nodes=budget))
    assert np.array_equal(np.concatenate([run for run, _, _ in runs]), plan)
    assert all(batching.nodes_needed(run, sizes).max() <= nodes for run, _, nodes in runs)
    assert all(len(run) <= length for run, length, _ in runs)
    assert len({(length, nodes) for _, length, nodes in runs}) == len(set(capacity))


def test_little_data_is_compiled_for_once():
    sizes = np.minimum(3 * (1 + np.random.default_rng(0).pareto(1.1, 300)), 600).astype(int)
    plans = [batching.plan_epoch(sizes, batch_size=16, seed=0, epoch=n) for n in range(30)]
    needed = [batching.nodes_needed(plan[:, None], sizes) for plan in plans]
    usual = batching.usual_capacity(needed[0])
    assert set(batching.capacities(np.concatenate(needed), usual)) == {usual}


def test_a_short_last_batch_gets_no_program_of_its_own():
    needed = np.array([*[400] * 460, *[500] * 8, 100])
    assert set(batching.capacities(needed, batching.usual_capacity(needed))) == {512}


def test_heavy_tailed_sizes_pad_little_and_stay_mixed():
    sizes = np.minimum(10 * (1 + np.random.default_rng(0).pareto(1.1, 16000)), 1000).astype(int)
    plan = batching.plan_epoch(sizes, batch_size=16, seed=0, epoch=0)
    needed = batching.nodes_needed(plan[:, None], sizes)
    capacity = batching.capacities(needed, batching.usual_capacity(needed))
    assert capacity.sum() < 1.6 * sizes.sum()
    assert len(set(capacity)) <= 2
    assert np.log(sizes[plan]).std(axis=1).mean() > 0.9 * np.log(sizes).std()
    assert not np.array_equal(plan, batching.plan_epoch(sizes, batch_size=16, seed=0, epoch=1))


def test_one_huge_cascade_enlarges_only_its_own_batch():
    sizes = np.append(np.full(1599, 10), 1_000_000)
    plan = batching.plan_epoch(sizes, batch_size=16, seed=0, epoch=0)[:, None]
    needed = batching.nodes_needed(plan, sizes)
    assert np.sort(batching.capacities(needed, batching.usual_capacity(needed)))[-2] < 320


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 9))
def test_packed_graphs_are_padded_as_jraph_expects(sizes, spare):
    events = random_cascades(sizes).events
    capacity = sum(sizes) + spare
    packed = pack_graphs(Packing.of(np.array([*sizes, 0]), capacity), events.parent)
    trees = []
    for parent in np.split(events.parent, events.offsets[1:]):
        edges = [x for v, u in enumerate(parent) if u >= 0 for x in [(u, v), (v, u)]]
        senders, receivers = np.array(edges, int).reshape(-1, 2).T
        counts = np.array([len(parent)]), np.array([len(edges)])
        trees.append(jraph.GraphsTuple(None, None, receivers, senders, None, *counts))
    expected = jraph.pad_with_graphs(jraph.batch_np(trees), capacity, 2 * capacity, len(trees) + 1)
    jax.tree.map(np.testing.assert_array_equal, packed, expected)


def test_rows_follow_names_and_the_rest_share_one():
    events = random_cascades([30, 30], num_users=40).events
    rows = vocabulary.embedding_rows(events, pa.array(["7", "nobody", "3"]))
    assert rows.tolist() == [{7: 1, 3: 3}.get(user, 0) for user in events.user]
    in_both = set(events.user[:30]) & set(events.user[30:]) - {-1}
    frequent = vocabulary.build_vocabulary(events, min_count=2).to_pylist()
    assert sorted(map(int, frequent)) == sorted(in_both)
