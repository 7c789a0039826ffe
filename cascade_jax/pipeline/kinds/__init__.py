"""The kinds of data, by `ModelConfig.kind`. `interface` says what each provides."""

from cascade_jax.data import daily_dataset, dataset
from cascade_jax.pipeline.kinds import (
    cascade_forecasts,
    cascade_replay,
    cascade_scores,
    cascades,
    daily,
    daily_forecasts,
    daily_replay,
)
from cascade_jax.pipeline.kinds.interface import Kind

KINDS = {
    "cascades": Kind(
        key="cascade",
        point="growth",
        noun="cascades",
        baselines=("trees", "constant", "pretrained"),
        options=("columns", "items", "time_unit", "end"),
        scope=cascades.CascadeScope,
        load=dataset.load_dataset,
        test_set=cascades.test_set,
        about=cascades.about,
        ask=cascade_forecasts.ask,
        score=cascade_scores.score,
        history=cascade_replay,
    ),
    "daily": Kind(
        key="item",
        point="views",
        noun="windows",
        baselines=("last_week", "ridge", "pretrained_daily"),
        options=("columns", "items", "tweets", "time_unit", "end"),
        scope=daily.DailyScope,
        load=daily_dataset.load_dataset,
        test_set=daily.test_set,
        about=daily.about,
        ask=daily_forecasts.ask,
        score=daily.score,
        history=daily_replay,
    ),
}
