"""Finding a model by its name: a built-in one, a registered one, or an installed package's."""

import dataclasses
import pkgutil
lazy from importlib.metadata import entry_points

from cascade_jax.config import ModelConfig, models
from cascade_jax.config.resolving import check_section
from cascade_jax.errors import UserError
lazy from cascade_jax.models.daily.interface import DailyModel
lazy from cascade_jax.models.interface import Model

# Each class and its `section`. The class is named, not imported, so that a config is checked at
# once, and a command loads only the libraries that its model needs.
MODELS: dict[str, tuple[str, type[ModelConfig]]] = {
    "forecaster": ("forecaster.model:Forecaster", models.ForecasterConfig),
    "pretrained": ("pretrained.model:Pretrained", models.PretrainedConfig),
    "sage_lstm": ("paper:PaperModel", models.PaperConfig),
    "vgraph": ("paper:PaperModel", models.PaperConfig),
    "vgraph_mean": ("paper:PaperModel", models.PaperConfig),
    "vtemporal": ("paper:PaperModel", models.PaperConfig),
    "deepcas": ("baselines.deepcas:DeepCasModel", models.DeepCasConfig),
    "deephawkes": ("baselines.deephawkes:DeepHawkesModel", models.DeepHawkesConfig),
    "cascn": ("baselines.cascn:CasCnModel", models.CasCnConfig),
    "hawkes": ("point_process.hawkes:HawkesModel", models.HawkesConfig),
    "hawkesn": ("point_process.hawkes:HawkesNModel", models.HawkesNConfig),
    "rpp": ("point_process.rpp:RppModel", models.RppConfig),
    "features": ("point_process.feature_driven:FeatureDriven", models.AnyAgeConfig),
    "hybrid": ("point_process.feature_driven:Hybrid", models.ProcessConfig),
    "trees": ("baselines.trees:Trees", models.TreesConfig),
    "constant": ("baselines.constant:Constant", models.ConstantConfig),
}
DAILY_MODELS = {
    "rnn_mas": ("daily.rnn_mas.model:RnnMas", models.RnnMasConfig),
    "pretrained_daily": ("daily.pretrained:PretrainedDaily", models.DailyConfig),
    "hip": ("daily.hip.model:Hip", models.HipConfig),
    "gboost": ("daily.gboost:GBoost", models.DailyConfig),
    "ridge": ("daily.ridge:Ridge", models.DailyConfig),
    "last_week": ("daily.last_week:LastWeek", models.DailyConfig),
}
_BUILT_IN = MODELS | DAILY_MODELS
_GROUP = "cascade_jax.models"
_registered: dict[str, type[Model]] = {}


def register_model(name: str, cls: type[Model]) -> None:
    """Lets `model.name` be `name` in this process. See docs/extending.md.

    For every process, declare the class in the entry-point group `cascade_jax.models` instead.
    """
    if name in _BUILT_IN:
        raise UserError(f"{name} is a built-in model. Give yours another name.")
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise UserError(f"The model {name} must be a subclass of cascade_jax.models.Model.")
    check_section(cls.section)
    if not (dataclasses.is_dataclass(cls) or cls.to_tree is not Model.to_tree):
        raise UserError(f"Make the model {name} a dataclass, or give it to_tree and from_tree.")
    if issubclass(cls, DailyModel) != (cls.section.kind == "daily"):
        raise UserError(f"For daily series {name} needs both DailyModel and a DailyConfig section.")
    _registered[name] = cls


def section_of(name: str) -> type[ModelConfig]:
    """The dataclass of a model's own fields."""
    return _BUILT_IN[name][1] if name in _BUILT_IN else model_class(name).section


def model_class(name: str) -> type[Model]:
    """The class for a `model.name`. The name is only ever looked up, never imported."""
    if name in _BUILT_IN:
        return pkgutil.resolve_name(f"cascade_jax.models.{_BUILT_IN[name][0]}")
    if name not in _registered:
        installed = entry_points(group=_GROUP)
        if name not in installed.names:
            names = ", ".join([*_BUILT_IN, *sorted({*_registered, *installed.names})])
            raise UserError(
                f"Unknown model.name {name!r}. Use one of {names}. For a model of your own, "
                "install the package that declares it, or call cascade_jax.register_model first."
            )
        try:
            cls = installed[name].load()
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"The model {name} is declared as {installed[name].value}, which cannot be loaded "
                f"({error}). Repair or reinstall its package."
            ) from error
        register_model(name, cls)
    return _registered[name]
