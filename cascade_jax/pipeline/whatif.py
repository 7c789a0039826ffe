"""What-if questions about a trained model, answered as a table, a summary and a plot."""

import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath
lazy from matplotlib.figure import Figure

from cascade_jax import _files
from cascade_jax.data.daily import Series, Tweets, sides
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.daily_dataset import MAX_HORIZON
from cascade_jax.data.messages import counted, name_some, printable
from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.models.daily import effects, voices
from cascade_jax.models.daily.interface import Response, Responsive, Spreading
from cascade_jax.pipeline.kinds import plans
from cascade_jax.pipeline.kinds.daily_forecasts import cut_items, usable_days
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting import daily_figures, outputs
from cascade_jax.reporting.drawing import as_image
from cascade_jax.reporting.tables import format_table

MEASURES = ("unseen", "promotion", "loudness")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
CAUTION = "These figures come from the model: they show correlation, not cause."
_MAX_CELLS = 20_000_000
_MAX_SIMULATIONS = 10_000
_TOP = 10

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WhatIf:
    """A question. Days count from an item's first, which is day 1.

    Attributes:
        days: How long to follow the response; 0 for the model's horizon, or as a plan needs.
        dose: The shares to add, if there is no plan; or tweets, if the model knows no shares.
        day: When to add them.
        baseline: Shares on every day, both with and without what is added.
        simulations: Of each user's cascade.
    """

    measure: str
    days: int = 0
    dose: float = 1.0
    day: int = 1
    baseline: float = 0.0
    simulations: int = 200

    def __post_init__(self) -> None:
        for name in ("days", "day", "simulations"):
            if not isinstance(value := getattr(self, name), int | np.integer):
                raise UserError(f"--{name} must be a whole number, not {value!r}.")
        rules = {
            "measure": (self.measure in MEASURES, f"one of {', '.join(MEASURES)}"),
            "days": (self.days in range(MAX_HORIZON + 1), f"at most {MAX_HORIZON:,}"),
            "dose": (0 < self.dose <= 1e12, "above 0"),
            "day": (self.day in range(1, (self.days or MAX_HORIZON) + 1), "from 1 to --days"),
            "baseline": (0 <= self.baseline <= 1e12, "at least 0"),
            "simulations": (2 <= self.simulations <= _MAX_SIMULATIONS, "from 2 to 10,000"),
        }
        for name, (fits, wanted) in rules.items():
            if not fits:
                raise UserError(f"--{name} must be {wanted}, not {getattr(self, name)!r}.")


@dataclasses.dataclass(frozen=True)
class Answer:
    """The `table`, a `summary` for the terminal, and how to `draw` it."""

    table: pa.Table
    summary: str
    draw: Callable[[], Figure]

    def plot(self, path: epath.PathLike) -> None:
        """Writes the kind of image that the suffix names."""
        image = as_image(self.draw(), epath.Path(path).suffix[1:].lower(), dpi=130)
        _files.write_bytes(outputs.destination(path), image)


@dataclasses.dataclass(frozen=True)
class _Subjects:
    """Items in order, and the model's response for each, whatever is known of their pasts."""

    series: Series
    response: Response
    streams: tuple[bool, ...]


def answer(
    trained: Trained,
    question: WhatIf,
    source: inputs.Source | None = None,
    promotion: Any = None,
    users: inputs.Source | None = None,
    **fields: Any,
) -> Answer:
    """Answers for the items of `source`, or else for some of the training items."""
    fields = trained.kind.given(fields)
    subjects = _subjects(trained, source, fields)
    plan = plans.read_plan(
        trained.scope, Question(promotion=promotion).plans, subjects.series, **fields
    )
    users, planned = inputs.resolve(users), any(x is not None for x in plan)
    unit = (question.dose, question.day) != (WhatIf.dose, WhatIf.day)
    if question.measure != "promotion" and (planned or unit or question.baseline):
        raise UserError("--promotion, --dose, --day and --baseline go with --measure=promotion.")
    if question.measure != "loudness" and users is not None:
        raise UserError("--users goes with --measure=loudness.")
    if planned and unit:
        raise UserError("Give --promotion, or --dose and --day, not both.")
    days = question.days or _days_needed(trained, subjects.series, plan, question.day)
    if question.measure == "loudness":
        renamed = daily_reading.parse_columns(fields.get("columns", ""))
        listed = None if users is None else sides.read_users(users, renamed)
        return _loudness(trained, subjects, listed, days, question.simulations)
    if len(subjects.series) * days > _MAX_CELLS:
        raise UserError(f"Items times days may be at most {_MAX_CELLS:,}. Divide the input.")
    usual = np.full((len(subjects.series), days), float(question.baseline))
    without = effects.daily_views(subjects.response, usual)
    if question.measure == "unseen":
        return _by_day(subjects, {"views": without}, "Views with no promotion at all")
    shares, tweets, what = _added(trained, subjects, plan, question, days)
    promoted = effects.daily_views(subjects.response, usual + shares, tweets)
    columns = {"promotion": shares + tweets.by_day(days), "without": without}
    columns |= {"with": promoted, "views": promoted - without}
    return _by_day(subjects, columns, f"Views gained from {what}")


def _subjects(trained: Trained, source: inputs.Source | None, fields: dict[str, Any]) -> _Subjects:
    if not isinstance(model := trained.model, Responsive):
        raise UserError(
            f"{trained.config.model.name} forecasts totals and has no daily response. Train "
            "rnn_mas or hip for what-if questions."
        )
    if inputs.resolve(source) is not None:
        series = trained.scope.read(source, **fields)
    elif {"items", "tweets"} & fields.keys():
        raise UserError("--items and --tweets describe the items of --input. Give that too.")
    else:
        series = _sample(trained)
        logger.info(f"For {counted(len(series), 'training item')}; --input names others.")
    window = trained.scope.window
    seen = (series.recorded[0] + window) * (window > 0)
    days = usable_days(trained.scope, series, seen, any_age=False)
    ahead = np.full(len(series), trained.scope.horizon - window)
    if not (parts := [*cut_items(trained.scope, series, seen, days, ahead, plans.Plan())]):
        raise UserError(f"No item has its first {window} days on record.")
    rows, windows = parts[-1][:2]  # Those of which most is known.
    if len(others := np.sort([*part.rows for part in parts[:-1]])):
        logger.warning(f"Left out for blank shares: {name_some(series.items.ids, others)}.")
    streams = tuple(map(bool, windows.known if window else trained.scope.known))
    return _Subjects(series.take(rows, series.sizes[rows]), model.response(windows), streams)


def _sample(trained: Trained) -> Series:
    """Some of the training items, which are read again if they are not at hand."""
    return trained.scope.sample or trained.scope.of(trained.config, trained.training_data()).sample


def _days_needed(trained: Trained, series: Series, plan: plans.Plan, day: int) -> int:
    """The horizon, or as far as a forecast from the last promotion would reach."""
    window, horizon, last = trained.scope.window, trained.scope.horizon, day
    if plan.shares is not None:
        last = plans.place_plan(plan.shares, series)[1].max(initial=0) + 1
    if plan.tweets is not None:
        last = max(last, math.ceil(plan.tweets.time.max(initial=0)))
    return min(max(horizon, int(last) + horizon - window - 1), MAX_HORIZON)


def _added(
    trained: Trained, subjects: _Subjects, plan: plans.Plan, question: WhatIf, days: int
) -> tuple[np.ndarray, Tweets, str]:
    """The shares [items, days] and tweets to add, and those in words."""
    series, count = subjects.series, len(subjects.series)
    shares, tweets = np.zeros((count, days)), Tweets.none(count)
    needed = [plan.shares is not None or question.baseline > 0, plan.tweets is not None]
    if not any(subjects.streams) or np.any(np.greater(needed, subjects.streams)):
        raise UserError(
            "What promotion would bring is judged from what it has brought. Train on data that "
            "has shares or tweets of the kind asked about, and give them in --input too."
        )
    if any(x is not None for x in plan):
        if plan.shares is not None:
            first = np.zeros(count, np.int64)
            shares, _ = plans.planned_shares(plan.shares, series, first, days)
        if plan.tweets is not None:
            tweets = plan.tweets.take(np.arange(count), days=days)
        if not (shares.any() or len(tweets.time)):
            raise UserError(
                f"The plan promotes none of these items in their first {days} days. Check its ids "
                "and days, or name its items' series with --input."
            )
        return shares, tweets, "the plan"
    if subjects.streams[0]:
        shares[:, question.day - 1] = question.dose
        plural = "s" * (question.dose != 1)
        return shares, tweets, f"{question.dose:,.15g} share{plural} on day {question.day}"
    if question.dose % 1 or question.dose * count > _MAX_CELLS:
        raise UserError(f"A dose of tweets is a whole number, at most {_MAX_CELLS // count:,}.")
    row = np.repeat(np.arange(count), int(question.dose))
    followers = np.full(len(row), trained.scope.followers)
    tweets = Tweets.of(count, row, np.full(len(row), question.day - 1.0), followers)
    return shares, tweets, f"{counted(int(question.dose), 'typical tweet')} on day {question.day}"


def _by_day(subjects: _Subjects, columns: dict[str, np.ndarray], title: str) -> Answer:
    """`item,day` and some `columns` [items, days], of which `views` is the measure."""
    views, ids = columns["views"], subjects.series.items.ids
    row, day = np.divmod(np.arange(views.size), views.shape[1])
    table = {"item": ids.take(row), "day": day + 1}
    table |= {name: np.round(x, 6).ravel() + 0.0 for name, x in columns.items()}
    totals, names = views.sum(axis=1), ids.to_pylist()
    cells = [[printable(names[i]), f"{totals[i]:,.1f}"] for i in np.argsort(-totals)[:_TOP]]
    summary = (
        f"{title}, over {views.shape[1]} days from a fresh start; the median item's is "
        f"{np.median(totals):,.1f}.\n{format_table(['Item', 'Views'], cells)}\n"
        f"{CAUTION}"
    )
    return Answer(
        pa.table(table),
        summary,
        lambda: daily_figures.curves(names, views, "Daily views", title, CAUTION),
    )


def _loudness(
    trained: Trained,
    subjects: _Subjects,
    users: sides.Users | None,
    days: int,
    simulations: int,
) -> Answer:
    response, series = subjects.response, subjects.series
    if not isinstance(response, Spreading) or trained.scope.followers is None:
        raise UserError(
            "Loudness needs a model of single tweets. Train rnn_mas with data.tweets, a table of "
            "item,time,followers."
        )
    if users is None:
        found = voices.typical(series.tweets or _sample(trained).tweets or Tweets.none(0))
    else:
        found = voices.listed(users)
    loud = effects.loudness(response, len(series), found.seeds, days, simulations)
    order, seeds = np.argsort(-loud.views, kind="stable"), found.seeds
    names = [found.names[i] for i in order]
    columns = {
        "members": seeds.sizes,
        "followers": np.bincount(seeds.row, seeds.followers),
        "views": loud.views,
        "error": loud.error,
        "level": loud.level,
    }
    table = pa.table(
        {
            "user": names,
            "kind": np.where(found.cohort[order], "cohort", "user"),
            **{k: np.round(x[order], 4) for k, x in columns.items()},
        }
    )
    cells = [
        [printable(x["user"]), *(f"{x[name]:,.0f}" for name in ("followers", "views", "error"))]
        for x in table[:_TOP].to_pylist()
    ]
    summary = (
        f"Views that follow from a tweet on day 1, over {days} days; the mean of {simulations:,} "
        f"simulations.\n{format_table(['User or cohort', 'Followers', 'Views', 'Error'], cells)}\n"
        f"{CAUTION}"
    )
    return Answer(
        table,
        summary,
        lambda: daily_figures.bars(names, loud.views[order], loud.error[order], CAUTION),
    )
