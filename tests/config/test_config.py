"""What files and flags state, and the typed config that it resolves to."""

import dataclasses
import runpy

import pytest

from cascade_jax import UserError, defaults, settings
from cascade_jax.config import flatten, resolve
from cascade_jax.models.registry import DAILY_MODELS, MODELS, model_class
from cascade_jax.pipeline import sweep
from cascade_jax.reproduction.plan import Plan


@pytest.fixture
def file_with(tmp_path):
    def write(first, *lines):
        body = "".join(f"    {line}\n" for line in [f"c = {first}", *lines, "return c"])
        path = tmp_path / "c.py"
        path.write_text(f"from cascade_jax import defaults, settings\ndef get_config():\n{body}")
        return str(path)

    return write


def test_a_file_overrides_its_models_defaults_and_a_flag_overrides_both(file_with):
    file = file_with("defaults.get_config()", "c.model.name = 'deepcas'", "c.train.batch_size = 16")
    config = settings.read(file)
    assert (config.train.batch_size, config.model.embedding_size) == (16, 50)
    assert settings.read(file, {"train.batch_size": "8"}).train.batch_size == 8
    assert settings.read(file, {"model.name": "vgraph"}).model.embedding_size == 32


def test_a_file_gives_the_same_config_however_it_is_called(file_with):
    file = file_with(
        "settings.load_config('views')", "c.train.learning_rate /= 2", "c.data['items'] = 'a.csv'"
    )
    called = runpy.run_path(file)["get_config"]()
    assert (called.train.learning_rate, called.train.batch_size, called.model.lstm_width) == (
        1e-3,
        64,
        32,
    )
    assert settings.resolved(called) == settings.read(file)
    other = settings.read(file, {"model.name": "hip"})
    assert (other.train.learning_rate, other.train.batch_size, other.data.items) == (
        1e-3,
        16,
        "a.csv",
    )


@pytest.mark.parametrize("file", sorted(x.stem for x in settings.CONFIGS.glob("*.py")))
def test_every_packaged_file_takes_another_model_with_its_own_defaults(file):
    config = settings.read(file, {"model.name": "deepcas"})
    assert (config.model.embedding_size, config.train.embedding_learning_rate) == (50, 5e-5)


def test_a_swept_model_has_the_config_that_it_would_have_alone(file_with):
    first = "settings.load_config('casflow_weibo', {'model.name': 'deephawkes'})"
    file = file_with(first, "c.train.batch_size = 32", "c.model.time_bins = 3")
    flags = {"train.learning_rate": "0.005"}  # Like the file's 32, it is DeepHawkes's default.
    swept = sweep.expand(settings.load_config(file, flags), ["model.name=deepcas,vgraph,cascn"])
    for config in swept.values():
        assert config == settings.read(file, flags | {"model.name": config.model.name})
        assert (config.train.batch_size, config.train.learning_rate) == (32, 0.005)
    assert swept["model.name=cascn"].model.time_bins == 3


def test_in_a_sweep_a_field_goes_to_the_models_that_have_it():
    stated = settings.load_config("events", {"model.kernel": "exponential"})
    hawkes, trees = sweep.expand(stated, ["model.name=hawkes,trees"]).values()
    assert hawkes.model.kernel == "exponential" and vars(trees.model) == {"name": "trees"}
    with pytest.raises(UserError, match=r"model\.kernel"):
        sweep.expand(stated, ["model.name=constant,trees"])


@pytest.mark.parametrize(
    ("model", "field"),
    [
        ("trees", "kernel"),
        ("ridge", "sharing"),
        ("hybrid", "layer"),
        ("hip", "pretrained"),
        ("cascn", "user_dropout"),
    ],
)
def test_a_field_that_the_model_lacks_is_refused(model, field, file_with):
    message = f"'model.{field}' for the model {model}"
    with pytest.raises(UserError, match=message):
        settings.read("events", {"model.name": model, f"model.{field}": "1"})
    with pytest.raises(UserError, match=message):
        settings.read(
            file_with("defaults.get_config()", f"c.model.{field} = 1", f"c.model.name = {model!r}")
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trian.l1": 0}, "Did you mean train.l1"),
        ({"data.simulation": 3}, "Unknown config field 'data.simulation'"),
        ({"model": "trees"}, "as in model.name"),
        ({"data.path": ["a.csv"]}, "must be text"),
        ({"seed": -1}, "from 0 to 2147483647"),
        ({"train.l2": "nan"}, "at least 0, not nan"),
        ({"train.refit": "maybe"}, "true or false"),
        ({"train.max_epochs": 2.5}, "a whole number"),
        ({"data.counting": "all"}, "users or paths"),
    ],
)
def test_a_wrong_value_is_named(fields, message):
    with pytest.raises(UserError, match=message):
        settings.read("demo", fields)


@pytest.mark.parametrize("name", MODELS | DAILY_MODELS)
def test_defaults_pass_their_own_checks_as_text_and_cannot_be_changed(name):
    config = defaults.of_model(name)
    assert resolve(config, {k: str(x) for k, x in flatten(config).items()}) == config
    assert (config.model.kind == "daily") == (name in DAILY_MODELS)
    assert type(config.model) is model_class(name).section
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.train.batch_size = 1


@pytest.mark.parametrize(
    "line",
    [
        "c = __import__('copy').deepcopy(c)",
        "c = c.copy_and_resolve_references()",
        "c.lock()",
        "c.data.simulation.seed = c.get_ref('seed'); c.seed = 0; c.data.horizon = None",
    ],
)
def test_a_file_may_use_the_idioms_of_a_config_dict(file_with, line):
    file = file_with(
        "defaults.get_config()", line, "c.model.name = 'cascn'", "c.train.batch_size *= 2"
    )
    assert settings.read(file) == resolve(defaults.of_model("cascn"), {"train.batch_size": 64})


def test_a_comparison_refuses_a_flag_that_only_the_files_own_model_has():
    flags = {"model.members": "2"}
    with pytest.raises(UserError, match=r"model\.members"):
        sweep.expand(settings.load_config("demo", flags), ["model.name=constant,trees"], flags)
    with pytest.raises(UserError, match=r"model\.members"):
        Plan.of(settings.load_config("demo", flags), overrides=flags)
