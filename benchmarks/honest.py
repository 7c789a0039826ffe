"""Five real data sets with complete labels, split by time, with the last fifth to test."""

import os

from ml_collections import ConfigDict

from cascade_jax import settings


def _fields() -> dict[str, dict[str, object]]:
    root = os.environ["CASCADE_JAX_DATA"]
    hepph = {"name": "hepph", "min_observed": 8, "max_observed": 1001}
    sized = {"min_observed": 10, "max_observed": 1000, "window": "1h", "horizon": "24h"}
    weibo = {"items": f"{root}/weibo_ced/cascades.csv", "columns": "start=published"}
    return {
        "hepph_2y": hepph | {"window": "2y", "horizon": "4y"},
        "hepph_3y": hepph | {"window": "3y", "horizon": "5y"},
        "weibo_ced": sized | weibo | {"path": f"{root}/weibo_ced/events.csv.gz", "time_unit": "s"},
        "twitter15_16": sized
        | {"path": f"{root}/twitter15_16/events.csv.gz", "time_unit": "min", "end": "24h"},
        "aps": sized | {"path": f"{root}/aps/5years", "window": "1825d", "horizon": "20y"},
        "seismic": {"path": f"{root}/seismic/times_events.csv.gz", "time_unit": "s", "end": "7d"}
        | {"window": "1h", "horizon": "24h"},
    }


NAMES = ("hepph_2y", "hepph_3y", "weibo_ced", "twitter15_16", "aps")


def config_for(name: str, overrides: dict[str, object] | None = None) -> ConfigDict:
    """The default forecaster on one of NAMES, or on "seismic"."""
    data = {f"data.{field}": value for field, value in _fields()[name].items()}
    return settings.read(
        "events", data | {"data.test_share": 0.2, "train.refit": False} | (overrides or {})
    )
