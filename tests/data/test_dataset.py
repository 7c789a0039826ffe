"""The simulator, filters and splits."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from cascade_jax import settings
from cascade_jax.data.dataset import load_dataset, make_dataset
from cascade_jax.data.events.reading import read_events
from cascade_jax.data.simulation import simulator
from cascade_jax.errors import UserError

EVENTS = simulator.simulate(cascades=200, users=2000)


def configure(seed=0, **data):
    fields = {f"data.{name}": x for name, x in {"window": "1h", "horizon": "24h", **data}.items()}
    return settings.read("events", fields | {"seed": seed})


def test_simulation_is_seeded():
    same, other = (simulator.simulate(cascades=200, users=2000, seed=seed) for seed in (0, 1))
    np.testing.assert_array_equal(same.age, EVENTS.age)
    assert len(other.age) != len(EVENTS.age)


def test_simulated_growth_follows_influence_and_timing():
    train = load_dataset(configure(name="simulated", min_observed=10)).train
    seen = train.events
    assert seen.sizes.max() > 20 * np.median(seen.sizes)
    assert np.corrcoef(np.log(seen.followers[seen.offsets[:-1]]), train.log2_growth)[0, 1] > 0.15
    late_share = 1 - seen.count_before(900) / seen.sizes
    assert np.corrcoef(late_share, train.log2_growth - np.log2(seen.sizes))[0, 1] > 0.3


def test_the_time_split_tests_on_the_latest():
    dataset = make_dataset(EVENTS.take(np.arange(200)[::-1]), configure(test_share=0.2))
    parts = dataset.train, dataset.validation, dataset.test
    assert [len(part) for part in parts] == [130, 30, 40]
    assert (np.diff(np.concatenate([part.events.start for part in parts])) >= 0).all()


def test_the_embargo_leaves_no_label_from_after_the_first_test_forecast():
    dataset = make_dataset(EVENTS, configure(split="embargo"))
    assert dataset.validation.events.start.max() + 86400 <= dataset.test.events.start.min() + 3600
    assert 0 < sum(dataset.removed.values()) == 200 - len(dataset)


def test_the_random_split_follows_the_seed():
    one, same, other = (make_dataset(EVENTS, configure(x, split="random")) for x in (0, 0, 1))
    assert one.fingerprint == same.fingerprint != other.fingerprint
    assert sorted([*one.train_rows, *one.validation_rows, *one.test_rows]) == list(range(200))


def test_filters_count_what_they_remove():
    events = dataclasses.replace(EVENTS, followed=np.where(np.arange(200) < 10, 5000, 86400))
    events = events.take(np.arange(200), np.where(np.arange(200) < 3, 0, events.sizes))
    observed = events.count_before(3600)[10:]
    assert make_dataset(events, configure(min_observed=5, max_observed=50)).removed == {
        "no root": 3,
        "horizon not yet passed": 7,
        "fewer than 5 observed": (observed < 5).sum(),
        "more than 50 observed": (observed > 50).sum(),
    }
    assert len(make_dataset(events, configure(horizon=""))) == 197


def test_the_fingerprint_is_of_the_content(tmp_path):
    table = simulator.to_table(EVENTS)
    table.to_csv(tmp_path / "a.csv", index=False)
    table.sample(frac=1, random_state=0).to_parquet(tmp_path / "b.parquet")
    table.drop(index=1).to_csv(tmp_path / "c.csv", index=False)
    a, b, c = (
        load_dataset(configure(path=str(path), time_unit="s")).fingerprint
        for path in sorted(tmp_path.iterdir())
    )
    assert a == b != c


def test_times_from_each_start_need_an_end_and_keep_their_order():
    table = simulator.to_table(dataclasses.replace(EVENTS, start=np.zeros(200)))[::-1]
    with pytest.raises(UserError, match=r"data\.end"):
        make_dataset(read_events(table, time_unit="s"), configure())
    dataset = make_dataset(read_events(table, time_unit="s", end="1d"), configure())
    assert dataset.test.events.ids[-1].as_py() == "000"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"horizon": "2d", "unfinished": False},
            "Too few complete cascades.*200 .horizon not yet passed",
        ),
        ({"horizon": "1h"}, "later than the window"),
        ({"split": "weekly"}, "time, embargo, random"),
        ({"split": "embargo", "horizon": ""}, "needs a horizon"),
        ({"test_share": 0.9}, "less than 1"),
        ({"min_observed": 9, "max_observed": 3}, "below"),
    ],
)
def test_bad_settings(data, message):
    with pytest.raises(UserError, match=message):
        make_dataset(EVENTS, configure(**data))


def test_reading_imports_nothing_heavy(tmp_path):
    (tmp_path / "e.csv").write_text("cascade,user,parent,time\nc,a,,2024-01-01\n")
    code = (
        "import sys; from cascade_jax.data.dataset import reading, simulator;"
        "simulator.simulate(cascades=9); reading.read_events(sys.argv[1]);"
        "assert not {'jax', 'pooch', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "e.csv"], check=True)
