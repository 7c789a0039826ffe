import importlib.util

import jax
import numpy as np
import pytest
from builders import run, tiny_config, tiny_flags
from scipy import stats
lazy import torch

from cascade_jax import settings
from cascade_jax.data.dataset import load_dataset
from cascade_jax.errors import UserError
from cascade_jax.models.paper import PaperModel
lazy from cascade_jax.reference import compare, convert, full_runs, twin
lazy from cascade_jax.reference.training import TwinTrainer

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch_geometric"), reason="needs the extra `parity`"
)


def failures(config, **options):
    differences = compare.compare(config, load_dataset(config), **options)
    return [difference.name for difference in differences if not difference.passed]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"model__pool_ratio": 1.0},
        {"model__name": "vgraph", "model__pool_ratio": 0.6},
        {"model__name": "vgraph_mean", "train__embedding_optimizer": "dense"},
        {"model__name": "vtemporal"},
    ],
)
def test_the_models_agree(fields):
    found = failures(tiny_config(**fields))
    if found == ["loss over 50 steps"]:  # Rounding can flip a maximum; a fault fails any seed.
        found = failures(tiny_config(**fields, seed=1))
    assert found == []


def test_the_models_agree_on_hepph(real_data):
    real_data("hepph")
    assert failures(settings.read("hepph")) == []


def test_a_wrong_aggregation_is_caught_at_its_layer(monkeypatch):
    right = twin.SAGEConv
    monkeypatch.setattr(twin, "SAGEConv", lambda *sizes, aggr, bias: right(*sizes, bias=bias))
    found = failures(tiny_config())
    assert {"output of sage_1", "loss over 50 steps"} <= set(found)
    assert "output of h_t" not in found


def test_positions_off_by_one_are_caught(monkeypatch):
    monkeypatch.setattr(twin, "POSITIONS", [p + (p >= 20) for p in twin.POSITIONS])
    found = failures(tiny_config())
    assert "output of h_t" in found
    assert "output of h_g" not in found


def test_a_trained_state_dict_predicts_the_same_in_jax_and_converts_back():
    config = tiny_config()
    dataset = load_dataset(config)
    trainer = TwinTrainer(config, dataset)
    trainer.fit()
    trainer.averaged.lstm.bias_ih_l0.fill_(0.3)  # Users' twins may have trained both biases.
    weights = convert.from_state_dict(trainer.averaged.state_dict())
    found = PaperModel(config, trainer.users, weights).predict(dataset.test).mean
    np.testing.assert_allclose(found, trainer.predict(dataset.test), atol=1e-5)
    again = convert.from_state_dict(convert.to_state_dict(weights, num_users=len(trainer.users)))
    jax.tree.map(np.testing.assert_array_equal, again, weights)


def test_a_state_dict_that_does_not_fit_is_refused(tmp_path):
    torch.save({"alpha": torch.zeros(3)}, tmp_path / "other.pt")
    with pytest.raises(UserError, match="does not fit"):
        failures(tiny_config(), state_dict=tmp_path / "other.pt")
    (tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(UserError, match="not a state_dict"):
        failures(tiny_config(), state_dict=tmp_path / "notes.txt")


@pytest.mark.parametrize("seeds", [2, 5])
def test_equal_models_fail_the_seeds_rule_once_in_a_hundred(seeds):
    random = np.random.default_rng(0)
    split = random.normal(0.9, 0.1, (1000, 1, seeds))  # What a seed's two runs have in common.
    scores = split + random.normal(0, 0.02, (1000, 2, seeds))
    failed = [not full_runs.paired_difference(*pair).passed for pair in scores]
    assert failed == list(stats.ttest_rel(scores[:, 0], scores[:, 1], axis=1).pvalue < 0.01)
    assert 3 <= sum(failed) <= 20


def test_a_steady_gap_fails_however_much_the_seeds_differ(caplog):
    caplog.set_level("INFO", "cascade_jax")
    # The differences have a mean of 0.1 and a standard error of 0.0058; t(0.995, 2) is 9.925.
    assert not full_runs.paired_difference([0.59, 1.1, 1.61], [0.5, 1.0, 1.5]).passed
    assert "+0.100, with a 99% t interval of +0.043 to +0.157" in caplog.text
    assert not full_runs.paired_difference([np.nan, 1.0], [1.0, 1.0]).passed


def test_the_twin_multiplies_in_full_float32_on_a_gpu_too():
    torch.backends.cudnn.allow_tf32 = True  # Torch's default.
    TwinTrainer(tiny_config(), load_dataset(tiny_config()))
    assert "tf32" not in (
        torch.backends.cudnn.rnn.fp32_precision,
        torch.backends.cuda.matmul.fp32_precision,
    )


def test_the_command_exits_with_1_on_a_mismatch(command):
    config = tiny_config()
    state = TwinTrainer(config, load_dataset(config)).twin.state_dict()
    flags = [flag for flag in tiny_flags("") if "workdir" not in flag]
    torch.save(state, "good.pt")
    printed = run("parity", *flags, "--state_dict=good.pt")  # Leaks show as the process ends.
    assert "FAIL" not in printed and printed.endswith(" ok\n")
    torch.save(state | {"alpha": state["alpha"] * np.nan}, "bad.pt")
    assert "FAIL" in command(f"parity {' '.join(flags)} --state_dict=bad.pt", status=1)
