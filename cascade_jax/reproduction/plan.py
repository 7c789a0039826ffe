"""Which runs a reproduction is made of, and where each is kept."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ml_collections import ConfigDict

from cascade_jax import settings
from cascade_jax.config import Config, flatten, resolve
from cascade_jax.data import dataset
from cascade_jax.errors import UserError
from cascade_jax.models.registry import section_of
from cascade_jax.pipeline import sweep
from cascade_jax.reproduction import published
from cascade_jax.reproduction.published import Published

MAIN = "sage_lstm"
VARIANTS = ("vgraph", "vgraph_mean", "vtemporal")
RIVALS = ("deepcas", "deephawkes", "cascn")
BASELINES = ("trees", "constant")
RATIOS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0)

_QUICK = {"train.max_epochs": 1, "data.max_cascades": 300}
_QUICK_RATIOS = (0.5, 0.9)


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run. `ratio` is None unless the sweep sets another than the config's."""

    window: str
    model: str
    seed: int
    ratio: float | None = None

    @property
    def name(self) -> str:
        """Also its folder, as in `3y/cascn/seed=0` or `3y/sage_lstm,ratio=0.5/seed=0`."""
        model = self.model if self.ratio is None else f"{self.model},ratio={self.ratio}"
        return f"{sweep.folder_name(self.window)}/{model}/seed={self.seed}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Every model at every window and seed, and likewise `sage_lstm` at every pooling ratio.

    Attributes:
        stated: What the config file and the flags state.
        config: That of `sage_lstm`.
        models: They end with `trees` and `constant`.
        overrides: Fields that hold for every model, whatever its own defaults.
        published: The paper's values, if the config is one of its protocols.
    """

    stated: ConfigDict
    config: Config
    windows: tuple[str, ...]
    seeds: tuple[int, ...]
    models: tuple[str, ...]
    ratios: tuple[float, ...]
    quick: bool
    overrides: Mapping[str, Any]
    published: Published | None

    @classmethod
    def of(
        cls,
        stated: ConfigDict,
        *,
        windows: Iterable[str | float] | None = None,
        seeds: Iterable[int | str] | None = None,
        models: Sequence[str] | None = None,
        ratios: Iterable[float | str] | None = None,
        quick: bool = False,
        overrides: Mapping[str, Any] | None = None,
    ) -> Self:
        """Fills in what was not chosen, and refuses a wrong choice before any data is read."""
        overrides = dict(overrides or {})
        own = overrides.get("model.name", stated.model.name)
        if models is None:
            models = [MAIN, *VARIANTS, *RIVALS, overrides.get("model.name", MAIN)]
        models = _listed(models)
        if any(section_of(x).kind != "cascades" for x in (own, *models)):
            raise UserError(
                "The paper's models read cascades, and this config is for daily series. "
                "Compare daily models with `train --sweep=model.name=A,B`."
            )
        config = settings.resolved(stated, overrides | {"model.name": MAIN}, among=[own, *models])
        paper = published.matching(config)
        windows = [str(x).replace(" ", "") for x in _listed(windows)]
        if not windows:
            windows = [config.data.window.replace(" ", "")]
            is_chosen = quick or "data.window" in overrides
            if paper and windows[0] == paper.windows[0] and not is_chosen:
                windows = list(paper.windows)
        seeds = _listed(seeds) or range(config.seed, config.seed + (2 if quick else 3))
        if ratios is None:
            ratios = () if MAIN not in models else _QUICK_RATIOS if quick else RATIOS
        elif ratios := _listed(ratios):
            models = [MAIN, *models]
        settings.refuse_unused(overrides, [*models, *BASELINES])
        for window in windows:
            dataset.check_settings(resolve(config, {"data.window": window}).data)
        ratios = [*ratios, config.model.pool_ratio] if ratios else []
        return cls(
            stated=stated,
            config=config,
            windows=_checked(config, "data.window", windows),
            seeds=_checked(config, "seed", seeds),
            models=(*dict.fromkeys(x for x in models if x not in BASELINES), *BASELINES),
            ratios=tuple(sorted(_checked(config, "model.pool_ratio", ratios))),
            quick=quick,
            overrides=(_QUICK if quick else {}) | overrides,
            published=paper,
        )

    def repeats(self, window: str, setting: str | float) -> list[Trial]:
        """A run for each seed, of a model by name, or of the main model at a pooling ratio."""
        if isinstance(setting, str):
            return [Trial(window, setting, seed) for seed in self.seeds]
        ratio = None if setting == self.config.model.pool_ratio else setting
        return [Trial(window, MAIN, seed, ratio) for seed in self.seeds]

    def trials(self) -> list[Trial]:
        """Every run, once."""
        cases = [(w, x) for some in (self.models, self.ratios) for w in self.windows for x in some]
        return list(dict.fromkeys(trial for case in cases for trial in self.repeats(*case)))

    def config_of(self, trial: Trial) -> Config:
        """The run's config, with its model's own defaults."""
        fields = {"model.name": trial.model, "data.window": trial.window, "seed": trial.seed}
        if trial.ratio is not None:
            fields["model.pool_ratio"] = trial.ratio
        fields["train.refit"] = False  # Only scores count.
        models = [self.stated.model.name, MAIN, *self.models]
        return settings.resolved(self.stated, {**self.overrides, **fields}, among=models)


def _listed(choice: Iterable[Any] | None) -> list[Any]:
    """Text is read as a flag's would be."""
    if isinstance(choice, str):
        return [x.strip() for x in choice.split(",") if x.strip()]
    return [] if choice is None else list(choice)


def _checked(config: Config, field: str, values: Iterable[Any]) -> tuple[Any, ...]:
    """The distinct values, read and checked as that field's."""
    read = (flatten(resolve(config, {field: x}))[field] for x in values)
    return tuple(dict.fromkeys(read))
