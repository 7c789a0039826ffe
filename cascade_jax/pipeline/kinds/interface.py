"""What the pipeline needs from a kind of data."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from cascade_jax.config import Config
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.ragged import ranges
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.evaluation.scored import Scored
from cascade_jax.pipeline.question import Question

MAX_ROWS = 100_000_000  # Of a forecast.
MAX_CHECKS = 20_000_000  # Of a replay.
_ENTRIES_AT_ONCE = 2_000_000
_ENTRIES_FOR_FEATURES = 50  # An example's features take about as much memory as so many events.


def too_many_rows(count: int) -> UserError:
    return UserError(f"That is {count:,} rows; the limit is {MAX_ROWS:,}. Ask for fewer horizons.")


def in_parts(rows: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Divides `rows` [examples] with so many events or days [examples], to keep memory small."""
    part = np.cumsum(sizes + _ENTRIES_FOR_FEATURES) // _ENTRIES_AT_ONCE
    return np.split(rows, np.flatnonzero(np.diff(part)) + 1) if len(rows) else []


class Sample(NamedTuple):
    """Labelled `examples` to score, which are `rows` [examples] of all the `data` that was read."""

    data: Any
    rows: np.ndarray
    examples: Any
    any_size: Any = None  # Those rows and the ones that a size filter removed.

    def take(self, some: np.ndarray) -> Sample:
        return self._replace(rows=self.rows[some], examples=self.examples.take(some))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scope(abc.ABC):
    """What a trained model remembers of its data, and so how it reads and cuts new data.

    Attributes:
        window: In the training data's unit.
        horizon: Likewise; inf for no limit.
        learnt: Tells what the model learnt from, so that it is never scored on that.
    """

    config: Config
    window: Any
    horizon: Any
    learnt: Any

    @classmethod
    @abc.abstractmethod
    def of(cls, config: Config, dataset: Any, reads: Collection[str] = ()) -> Self:
        """For models that have learnt from the training and validation parts; see `Model.reads`."""

    @abc.abstractmethod
    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""

    @classmethod
    @abc.abstractmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""

    @abc.abstractmethod
    def configured_span(self) -> tuple[float, float]:
        """The window and horizon that the config names, in the same unit."""

    def setting(self, examples: Any) -> tuple[int, ...]:
        """What is known of some examples beyond their past, as its calibration is filed."""
        return ()

    @abc.abstractmethod
    def read(self, source: inputs.Source, **fields: Any) -> Any:
        """Reads new data as the training data was read."""

    @abc.abstractmethod
    def complete(self, data: Any) -> Sample:
        """All that can be scored in new data."""

    @abc.abstractmethod
    def has_seen(self, sample: Sample) -> np.ndarray:
        """[examples] True for those that the model learnt from."""


class Answer(NamedTuple):
    """The `distribution` for some `rows` [examples] of a forecast, and columns `added` to them."""

    rows: np.ndarray
    distribution: Distribution
    added: Mapping[str, np.ndarray]


class Trails(NamedTuple):
    """How some cascades or items have grown, for small charts that end at the horizon.

    Attributes:
        sizes: [cascades, points] running totals, evenly spaced across a chart up to the forecast.
        elapsed: [cascades] the share of the chart's width that those take.
    """

    sizes: np.ndarray
    elapsed: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Asked:
    """New data or a partition of it, cut at the moment of the forecast. Each cascade or item has a
    run of rows, one for each horizon, in ascending order.

    Attributes:
        ids: Of all its cascades or items.
        source: [rows] indices into those.
        observed: [rows] what counts towards a threshold already.
        is_open: [rows] True where there is growth to forecast.
        blank: [rows] True where nothing can be said. Rows that are neither have stopped growing.
        arrange: Given the forecast's columns [rows], adds this kind's own, and orders them.
        trails: `points -> Trails`, with one for each run of rows.
        steps: The length of a run.
        is_current: [rows] False for open ones whose horizon has passed unread. They are not listed.
    """

    ids: pa.Array
    source: np.ndarray
    answers: Iterable[Answer]
    observed: np.ndarray
    is_open: np.ndarray
    blank: np.ndarray
    arrange: Callable[[dict[str, Any]], dict[str, Any]]
    trails: Callable[[int], Trails]
    steps: int = 1
    is_current: np.ndarray | bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Asking:
    """A question about all of an input, whose answers are still to be worked out.

    Attributes:
        count: How many runs of rows they will have.
        each: `(work, *columns)` calls `work(asked, *columns)` on each partition's `Asked`, with its
            share of the columns [count]. It yields the positions of that share, and the result.
        overview: Says what became of the rows.
        period: Says what is forecast, as in "by age 24 h".
        targets: [steps] says exactly what each row of a run is for, so that a cut-off is applied
            only to the question that it was chosen for.
        unit_seconds: The length of the unit of ages, or None when unknown.
        moment: When the forecast is for, if that is the same for all.
        warning: Says that another model has answered, if it has.
        engine: That of a partitioned input.
    """

    count: int
    each: Callable[..., Iterator[tuple[Any, Any]]]
    overview: str
    period: str
    targets: Sequence[str]
    unit_seconds: float | None = None
    moment: str = ""
    warning: str = ""
    engine: Engine | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Replay:
    """A history, with the regular *checks* at which a forecast is asked for. Times are the input's.

    It holds only cascades or items whose outcome is known, and only checks before the threshold.

    Attributes:
        ids: [cascades].
        start: [cascades] when each could first be watched.
        reached_at: [cascades] when each reached the threshold; NaN if it did not.
        due: [cascades] the earliest moment at which an alert about it could be found false.
        row: [checks] ascending indices into the cascades.
        moment: [checks] ascending within a cascade.
        settled: [checks] the moment at which an alert then could be found false.
        size: [checks] the size so far.
        rate: [checks] the growth within the `recent` span.
        growth: [checks] what the forecast should have been; NaN where its error is not wanted.
        asking: With a row for each check.
        unknown: How many cascades were left out, since their outcome is not known.
        every: The time between checks.
        timed: Whether there is a calendar. If not, times count from each cascade's own start.
        unit_seconds: The length of the unit of times, or None when unknown.
        goal: Ends the phrase "reached 500", as in "by age 24h".
        as_column: Writes moments [rows] as the input does, and NaN as null.
        as_date: Writes one for a reader.
    """

    ids: pa.Array
    start: np.ndarray
    reached_at: np.ndarray
    due: np.ndarray
    row: np.ndarray
    moment: np.ndarray
    settled: np.ndarray
    size: np.ndarray
    rate: np.ndarray
    growth: np.ndarray
    asking: Asking
    unknown: int
    every: float
    recent: float
    timed: bool
    unit_seconds: float | None
    goal: str
    as_column: Callable[[np.ndarray], pa.Array]
    as_date: Callable[[float], str]


def regular_checks(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists `counts` [cascades] ticks of a clock from the `first` [cascades] on.

    Returns:
        The cascade and the tick of each; both [checks].
    """
    counts = np.maximum(counts, 0)
    if (total := counts.sum(dtype=float)) > MAX_CHECKS:
        raise UserError(
            f"That replay takes {total:,.0f} forecasts; the limit is {MAX_CHECKS:,}. Give a longer "
            "--every, or a shorter history."
        )
    counts = counts.astype(np.int64)
    return np.repeat(np.arange(len(first)), counts), ranges(first.astype(np.int64), counts)


class History(Protocol):
    """What a backtest needs from a kind of data.

    `barred` [rows of the data] is the age before which each may not be replayed: 0 for one that is
    new to the model, and inf for one that it has wholly learnt from.
    """

    def test_period(self, dataset: Any) -> tuple[Any, np.ndarray]:
        """All of a run's own data, and what is `barred` so that only its test period is left."""

    def learnt_until(self, scope: Any, data: Any) -> np.ndarray:
        """What is `barred` in new data."""

    def mature(self, scope: Any, data: Any) -> np.ndarray:
        """The rows of new data that are on record for long enough to score a model."""

    def replay(
        self, trained: Any, data: Any, barred: np.ndarray, question: Question, every: str, end: bool
    ) -> Replay:
        """Checks what is not barred `every` so often. `end` says if the data's end was stated."""


class Kind(NamedTuple):
    """A kind of data.

    Attributes:
        key: The column that names a row of a forecast.
        point: The column of the point forecast.
        noun: What its labelled examples are called.
        baselines: The models that every run is scored beside.
        options: Those that say how to read it.
        load: `(config, **given) -> dataset`, with `train`, `validation`, `test` and `shifted`.
        test_set: `dataset -> Sample`.
        about: `dataset ->` what metrics.json says of it.
        ask: `(trained, source, question, **fields) -> Asking`.
        score: `(trained, sample, **options) -> Scored`.
        history: How it is replayed.
    """

    key: str
    point: str
    noun: str
    baselines: tuple[str, ...]
    options: tuple[str, ...]
    scope: type[Scope]
    load: Callable[..., Any]
    test_set: Callable[[Any], Sample]
    about: Callable[[Any], dict[str, Any]]
    ask: Callable[..., Asking]
    score: Callable[..., Scored]
    history: History

    def given(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Those of `fields` that are not blank, which must all say how to read this kind."""
        given = {k: x for k, x in fields.items() if x is not None and (not isinstance(x, str) or x)}
        for name in sorted(given.keys() - self.options):
            if name == "tweets":
                raise UserError("--tweets is for daily series, and this is a model of cascades.")
            known = ", ".join(self.options)
            raise UserError(f"There is no option {name!r}. Those for reading a table are {known}.")
        if not isinstance(unit := given.get("time_unit", ""), str):
            raise UserError(f"time_unit is a name, such as 'seconds', not {unit!r}.")
        return given

    def at_scale(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Like `given`, but `scheduler` and `scratch` become the `engine` for a large input."""
        own = {name: x for name, x in fields.items() if name not in ("scheduler", "scratch")}
        engine = Engine(fields.get("scheduler"), fields.get("scratch"))
        if self.key != "cascade":
            daily_reading.refuse_cluster(engine)
        return self.given(own) | ({"engine": engine} if self.key == "cascade" else {})


def predictions(trained: Any, examples: Any, asked: Any = None) -> dict[str, Any]:
    """The fields of `Scored`. Models get `asked`, if they may not see all of the `examples`."""
    asked = examples if asked is None else asked
    return {
        "name": trained.config.model.name,
        "examples": examples,
        "distribution": trained.distribution(asked),
        "baselines": {name: model.predict(asked) for name, model in trained.baselines.items()},
    }
