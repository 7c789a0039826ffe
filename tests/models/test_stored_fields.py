"""The names under which models store their fields, and a dataclass of a user's own."""

import dataclasses
import json
import pathlib
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from builders import tiny_config

from cascade_jax.config import Config
from cascade_jax.data.daily.windows import Known
from cascade_jax.models import Model
from cascade_jax.models.baselines.constant import Constant
from cascade_jax.models.registry import model_class
from cascade_jax.models.stored import INLINE, Key
from cascade_jax.storage import archive
from cascade_jax.storage.workdir import Workdir

RUNS = sorted(x.parent for x in pathlib.Path(__file__).parents[1].glob("format_*/*/model.npz"))


def layout(tree):
    """The keys and the nesting as JSON has them, with None in place of every array and text."""
    if isinstance(tree, dict):
        return {key: layout(x) for key, x in tree.items()}
    if isinstance(tree, list | tuple):
        return [layout(x) for x in tree]
    return json.dumps(tree) if isinstance(tree, int | float | None) else None


def without_new_keys(tree, old):
    return (
        {key: without_new_keys(tree[key], x) for key, x in old.items()}
        if isinstance(old, dict)
        else tree
    )


@pytest.mark.parametrize("run", RUNS, ids=lambda x: f"{x.parent.name}/{x.name}")
def test_a_model_is_written_with_the_keys_that_earlier_releases_wrote(run):
    config, tree = Workdir(run).read_config()[0], archive.read(run / "model.npz")
    for name, stored in {config.model.name: tree["model"], **tree["baselines"]}.items():
        written = model_class(name).from_tree(config, stored).to_tree()
        assert layout(without_new_keys(written, stored)) == layout(stored)


class Line(NamedTuple):
    slope: float
    intercept: float


@dataclasses.dataclass(frozen=True)
class Part:
    config: Config
    values: np.ndarray


class Plain(Model):
    fit = predict = None


@dataclasses.dataclass(frozen=True)
class Own(Plain):
    config: Config
    renamed: Annotated[float, Key("former")]
    line: Annotated[Line, INLINE]
    part: Part | None
    absent: Part | None
    by_known: dict[Known, Line]
    by_name: dict[str, Line]
    members: tuple[Constant, ...]
    derived: int = dataclasses.field(default=3, init=False)


def test_a_dataclass_needs_no_methods_of_its_own(tmp_path):
    config, line = tiny_config(), Line(2.0, 3.0)
    part, members = Part(config, np.ones(1)), (Constant(1.0), Constant(2.0))
    model = Own(config, 1.5, line, part, None, {Known(3, 0): line}, {"a": line}, members)
    archive.write(tmp_path / "model.npz", model.to_tree())
    tree, stored_line = archive.read(tmp_path / "model.npz"), {"slope": 2.0, "intercept": 3.0}
    assert tree == stored_line | {
        "former": 1.5,
        "part": {"values": np.ones(1)},
        "absent": None,
        "by_known": [[3, 0, stored_line]],
        "by_name": {"a": stored_line},
        "members": [{"log2_growth": 1.0}, {"log2_growth": 2.0}],
    }
    loaded = Own.from_tree(config, tree)
    assert loaded == model
    assert [(known.share_days, x.slope) for known, x in loaded.by_known.items()] == [(3, 2.0)]


def test_any_other_class_is_told_what_it_lacks():
    with pytest.raises(TypeError, match="Make Plain a dataclass, or give it to_tree"):
        Plain().to_tree()
