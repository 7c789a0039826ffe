"""What the pipeline needs from a kind of data."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from cascade_jax.config import Config
from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.evaluation.scored import Scored

MAX_ROWS = 100_000_000  # Of a forecast.


def too_many_rows(count: int) -> UserError:
    return UserError(f"That is {count:,} rows; the limit is {MAX_ROWS:,}. Ask for fewer horizons.")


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Asked:
    """New data, cut at the moment of the forecast. Each cascade or item has `steps` rows in a run,
    one for each horizon, in ascending order.

    Attributes:
        ids: [rows].
        observed: [rows] what counts towards a threshold already.
        is_open: [rows] True where there is growth to forecast.
        blank: [rows] True where nothing can be said. Rows that are neither have stopped growing.
        arrange: Given the forecast's columns [rows], adds this kind's own, and orders them.
        overview: Says what became of the rows.
        period: Says what is forecast, as in "by age 24 h".
        unit_seconds: The length of the unit of ages, or None when unknown.
        is_current: [rows] False for open ones whose horizon has passed unread. They are not listed.
    """

    ids: pa.Array
    answers: Iterable[Answer]
    observed: np.ndarray
    is_open: np.ndarray
    blank: np.ndarray
    arrange: Callable[[dict[str, Any]], dict[str, Any]]
    overview: str
    period: str
    unit_seconds: float | None = None
    steps: int = 1
    is_current: np.ndarray | bool = True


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
        ask: `(trained, source, question, **fields) -> Asked`.
        score: `(trained, sample, **options) -> Scored`.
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
    ask: Callable[..., Asked]
    score: Callable[..., Scored]

    def given(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Those of `fields` that are not blank, which must all say how to read this kind."""
        given = {k: x for k, x in fields.items() if x is not None and (not isinstance(x, str) or x)}
        for name in sorted(given.keys() - self.options):
            if name == "tweets":
                raise UserError("--tweets is for daily series, and this is a model of cascades.")
            known = ", ".join(self.options)
            raise UserError(f"There is no option {name!r}. Those for reading a table are {known}.")
        return given


def predictions(trained: Any, examples: Any, asked: Any = None) -> dict[str, Any]:
    """The fields of `Scored`. Models get `asked`, if they may not see all of the `examples`."""
    asked = examples if asked is None else asked
    return {
        "name": trained.config.model.name,
        "examples": examples,
        "distribution": trained.distribution(asked),
        "baselines": {name: model.predict(asked) for name, model in trained.baselines.items()},
    }
