import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from builders import run, tiny_config, tiny_flags, tiny_stated
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cascade_jax.data.dataset import load_dataset
from cascade_jax.errors import UserError
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.registry import model_class
from cascade_jax.pipeline import experiment, sweep
from cascade_jax.storage.workdir import Workdir
from cascade_jax.training import loop, steps
from cascade_jax.training.history import History
from cascade_jax.training.interface import NO_ROW, Weights
from cascade_jax.training.optimizer import Optimizer


def trainer_for(config, **run_fields):
    dataset = load_dataset(config)
    model, task = model_class(config.model.name).prepare(config, dataset)
    return loop.Trainer(task, model.weights, config, loop.Run(**run_fields))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_msle_of_a_worked_case():
    assert msle(np.log2([2, 2, 21]), np.log2([1, 4, 11])) == pytest.approx(0.956759, abs=1e-6)
    assert msle(np.array([-3.0]), np.array([1.0])) == 1


def test_patience_counts_epochs_since_the_best():
    history, train = History(), tiny_config(train__max_epochs=9, train__patience=1).train
    finished = []
    for score in [3.0, 2.0, 2.5, 2.0]:
        history.add_steps(history.step // 4, np.ones(2), 0.1)
        history.add_validation(score, steps_per_epoch=4)
        finished.append(history.finished(train))
    assert finished == [False, False, False, True]
    assert history.best["epoch"] == 1


def test_a_step_moves_only_the_rows_in_its_batch():
    trainer = trainer_for(tiny_config())
    examples, schedule = trainer.plan(0)
    list(trainer.steps(examples, schedule[:1]))
    before = np.array(trainer.state.embedding)
    list(trainer.steps(examples, schedule[1:2]))
    moved = np.flatnonzero((np.array(trainer.state.embedding) != before).any(axis=1))
    users = examples.collate(schedule.plan[1], int(schedule.capacity[1])).users
    assert len(moved) and set(moved) <= set(users.ravel())


def test_a_step_never_copies_the_embedding_table():
    trainer = trainer_for(tiny_config())
    table = np.zeros((54321, 32), np.float32)
    state = trainer.optimizer.start(trainer.best._replace(embedding=table))
    examples, schedule = trainer.plan(0)
    program = steps.train_program(trainer.task.network, trainer.optimizer, trainer.run.devices)
    compiled = program.lower(
        state, *next(schedule.batches(examples, trainer.run.devices))
    ).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < table.nbytes


@pytest.mark.parametrize("sparse", [True, False])
def test_penalties_clipping_and_the_embedding_rate_follow_a_worked_step(sparse):
    fields = {"l1": 0.5, "l2": 2.0, "clip_norm": 5.0, "embedding_learning_rate": 0.25}
    fields["embedding_optimizer"] = "sparse" if sparse else "dense"
    config = tiny_config(**{f"train__{name}": value for name, value in fields.items()})
    optimizer, row = Optimizer.from_config(config.train), jnp.array([1.0, -2.0])
    state = optimizer.start(Weights({"large": row, "small": row / 4}, jnp.stack([row, 0 * row])))
    state = jax.tree.map(jnp.asarray, state)
    gradient = jnp.array([3.5, -3.5])  # With the penalties (6, -8), which is clipped to (3, -4).
    users, halves = jnp.array([0, 0, NO_ROW, NO_ROW]), jnp.tile(gradient / 2, (4, 1))
    state, _ = optimizer.update_embedding(state, jnp.zeros(2, jnp.int32), users, halves)
    state = optimizer.update_params(state, {"large": gradient, "small": 0 * gradient})
    np.testing.assert_allclose(state.moments[0].mu, [0.3, -0.4, 0.1, -0.15], rtol=1e-5)
    np.testing.assert_allclose(state.embedding_moments[0], [[0.3, -0.4], [0, 0]], rtol=1e-5)
    np.testing.assert_allclose(state.embedding, [[0.75, -1.75], [0, 0]], rtol=1e-4)


@pytest.mark.parametrize("name", ["sage_lstm", "deepcas", "deephawkes", "cascn"])
def test_steps_lower_for_accelerators(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    trainer = trainer_for(tiny_config(model__name=name))
    examples, schedule = trainer.plan(0)
    devices, network = trainer.run.devices, trainer.task.network
    batches = next(schedule.batches(examples, devices))
    for program, first in [
        # Not the cached programs, which other tests trace for the CPU.
        (steps.train_program.__wrapped__(network, trainer.optimizer, devices), trainer.state),
        (steps.predict_program.__wrapped__(network, devices), trainer.best),
    ]:
        exported = jax.export.export(jax.jit(program), platforms=["tpu", "cuda"])(first, *batches)
        text = exported.mlir_module()
        assert "stablehlo.while" in text
        assert "callback" not in text
        if name == "sage_lstm":  # Its LSTM takes ten steps to each turn of unknown number.
            assert "length=10\n" in str(jax.make_jaxpr(program)(first, *batches))
        products = re.findall(r"stablehlo\.dot_general.*", text)
        assert products and all("precision = [HIGHEST, HIGHEST]" in x for x in products)
        # Attributes such as a collective's replica groups are 64-bit, and are not computed on.
        computed = re.sub(r"dense<[^>]*> : tensor<[\dx]*i64>[,}]", "", text)
        # JAX's own cumsum counts its steps in 64 bits.
        computed = re.sub(r"(?ms)^  func.func private @chlo\.scan.*?^  }", "", computed)
        assert not re.findall(r"tensor<[\dx]*(?:f|i|ui)64>", computed)


def test_training_beats_the_constant_and_keeps_the_best_point(tmp_path):
    config = tiny_config(data__simulation__cascades=1000, train__max_epochs=4)
    metrics = experiment.train(config, tmp_path)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test_msle"] < 0.8 * metrics["baselines"]["constant"]
    best = min(point["validation_msle"] for point in metrics["curve"])
    assert metrics["validation_msle"] == pytest.approx(best)
    assert len(metrics["epoch_seconds"]) == 4


def test_hepph_beats_the_published_score(real_data, tmp_path):
    real_data("hepph")
    flags = ["--config=hepph", "--config.train.max_epochs=10", f"--workdir={tmp_path}"]
    run("train", *flags, env={"XLA_FLAGS": ""})  # This one is long enough to be worth optimising.
    metrics = Workdir(tmp_path).read_metrics()
    assert metrics["cascades"] == 9506
    assert metrics["test_msle"] < 1.251 < metrics["baselines"]["constant"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model__name": "vgraph"}, "another model.*model.name was 'constant'"),
        ({"seed": 1}, "another model.*seed was 0"),
        ({"data__window": "30m"}, "other data.*data.window"),
        ({"data__simulation__seed": 1}, "other data"),
    ],
)
def test_another_runs_workdir_is_refused_and_untouched(tmp_path, change, message):
    experiment.train(tiny_config(model__name="constant"), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        experiment.train(tiny_config(**{"model__name": "constant"} | change), tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("config.json", '{"theme": "dark"}', "not cascade_jax's"),
        ("config.json", '{"format_version": 99, "data_fingerprint": ""}', "format 99"),
        ("metrics.json", "{}", "no config.json"),
    ],
)
def test_foreign_files_are_not_overwritten(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        experiment.train(tiny_config(model__name="constant"), tmp_path)
    assert (tmp_path / name).read_text() == text


def test_two_runs_cannot_share_a_workdir(tmp_path):
    with Workdir(tmp_path).locked(), pytest.raises(UserError, match="Another run"):
        experiment.train(tiny_config(model__name="constant"), tmp_path)


def test_a_non_finite_loss_leaves_the_last_checkpoint(tmp_path):
    trainer_for(tiny_config(train__max_epochs=1), checkpoints=Workdir(tmp_path).checkpoints).fit()
    before = contents(tmp_path)
    config = tiny_config(train__checkpoint_seconds=1e-9, train__learning_rate=1e30)
    with pytest.raises(UserError, match=r"not finite.*Checkpoint \d+ is intact"):
        trainer_for(config, checkpoints=Workdir(tmp_path).checkpoints).fit()
    assert contents(tmp_path) == before


def test_runs_of_a_sweep_equal_runs_alone(tmp_path):
    together = sweep.train_all(
        tiny_stated(train__checkpoint_seconds=1e-9),
        ["seed=0,1", "model.pool_ratio=0.5,0.9"],
        tmp_path,
    )
    assert len({run["test_msle"] for run in together.values()}) == 4
    alone = experiment.train(tiny_config(seed=1, model__pool_ratio=0.5), tmp_path / "alone")
    assert together["seed=1,model.pool_ratio=0.5"]["curve"] == alone["curve"]


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--config.train.batchsize=8", 1, "Did you mean train.batch_size?"),
        ("--config.train.batch_size=many", 1, "whole number, not 'many'"),
        ("--config.model.pool_ratio=1.5", 1, "at most 1, not 1.5"),
        ("--config.model.name=sage", 1, "sage_lstm"),
        ("--config=nowhere.py", 1, "hepph"),
        ("--wrkdir=x", 2, "Did you mean: workdir"),
        ("--config.train.learning_rate=1e30", 1, "not finite"),
    ],
)
def test_mistakes_end_with_a_short_message(tmp_path, flag, status, message):
    output = run("train", *tiny_flags(tmp_path), flag, status=status)
    assert message in output.splitlines()[-1]


def test_a_corrupt_data_file_ends_with_a_short_message(tmp_path):
    for name in ("cit-HepPh.txt.gz", "cit-HepPh-dates.txt.gz"):
        (tmp_path / name).write_bytes(b"\x1f\x8b broken")
    flags = ["--config=hepph", f"--config.data.path={tmp_path}", f"--workdir={tmp_path / 'run'}"]
    assert "cit-HepPh" in run("train", *flags, status=1)
    assert not (tmp_path / "run").exists()


def test_tensorboard_reads_the_curve_of_a_resumed_run_once(tmp_path):
    experiment.train(tiny_config(train__max_epochs=1), tmp_path)
    curve = experiment.train(tiny_config(), tmp_path)["curve"]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag, key in [("train/loss", "train_loss"), ("validation/MSLE", "validation_msle")]:
        assert [x.step for x in events.Scalars(tag)] == [x["step"] for x in curve]
        assert [x.value for x in events.Scalars(tag)] == pytest.approx([x[key] for x in curve])
    assert len(curve) == 4
