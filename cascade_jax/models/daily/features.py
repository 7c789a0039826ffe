"""Summaries of a window of days for trees, mostly as log ratios to the last week's median."""

import numpy as np

from cascade_jax.data.daily.windows import Windows
from cascade_jax.models.daily.last_week import last_week_median

# Days before the forecast, from and to. One that begins before the window is cut to it.
_SPANS = ((0, 3), (0, 7), (7, 14), (0, 14), (14, 28), (0, 28), (28, 56), (56, 1000))
_LAST_DAYS = 8
_PARTS_AHEAD = 4


def log_base(windows: Windows) -> np.ndarray:
    """[rows] log(1 + the total that the last week's median would give)."""
    return np.log1p(windows.ahead * last_week_median(windows.views))


def summarise(windows: Windows, *, any_span: bool = False) -> np.ndarray:
    """[rows, features] float32, for a window of at least a day.

    Their number depends on `windows.known` and, unless they are for `any_span`, on a short span.
    """
    base = log_base(windows)

    def relative(daily: np.ndarray) -> np.ndarray:
        return np.log1p(windows.ahead * np.maximum(daily, 0)) - base

    views = windows.views
    columns = [base, windows.skipped + windows.window, views.argmax(axis=1), windows.weekday]
    last_days = views.take(windows.window - 1 - np.arange(_LAST_DAYS), axis=1, mode="clip")
    columns += [relative(x) for x in (*last_days.T, views.max(axis=1))]
    for span in _spans(views):
        columns += [relative(x) for x in (span.mean(axis=1), *np.quantile(span, [0, 0.5], axis=1))]
    logs = np.log1p(views)
    for days in (7, 14, 28, 56):
        recent = logs[:, -days:]
        time = np.arange(recent.shape[1]) - (recent.shape[1] - 1) / 2
        slope = recent @ time / max(time @ time, 1)
        columns += [slope, np.std(recent - np.outer(slope, time), axis=1)]
        columns += [relative(views[:, -days:].max(axis=1))]
    tweets, days = windows.tweets, windows.tweet_days
    reach = np.sqrt(np.nan_to_num(tweets.followers.astype(np.float64)) / 1000)
    for promotion in (windows.shares, tweets.by_day(days), tweets.by_day(days, reach)):
        if promotion.shape[1]:
            summaries, estimates = _promotion(views, promotion, any_span)
            columns += [*summaries, *map(relative, estimates)]
    return np.stack(columns, axis=1).astype(np.float32)


def _spans(daily: np.ndarray) -> list[np.ndarray]:
    backwards = daily[:, ::-1]
    return [backwards[:, min(first, daily.shape[1] - 1) : last] for first, last in _SPANS]


def _promotion(
    views: np.ndarray, promotion: np.ndarray, any_span: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """From one stream [rows, known days]: features [rows], and estimates [rows] of daily views."""
    past, future = np.split(promotion, [views.shape[1]], axis=1)

    def level(daily: np.ndarray) -> np.ndarray:
        return np.log(daily.mean(axis=1) + 0.5 / daily.shape[1])

    summaries = [level(x) - level(past[:, -28:]) for x in _spans(past)] + [level(past[:, -28:])]
    estimates = []
    if future.shape[1]:
        parts = np.array_split(future, min(_PARTS_AHEAD, future.shape[1]), axis=1)
        parts += parts[-1:] * (_PARTS_AHEAD - len(parts)) * any_span
        summaries += [level(future) - level(x) for x in (*_spans(past), *parts)]
        summaries += [level(future), (future > 0).mean(axis=1)]
        summaries += [future.max(axis=1) / (future.sum(axis=1) + 1)]
        for typical in (np.median(future, axis=1), np.square(np.sqrt(future).mean(axis=1))):
            summaries += [np.log(typical + 0.02) - level(past[:, -14:])]
    coming = future.mean(axis=1) if future.shape[1] else past[:, -28:].mean(axis=1)
    for days in (7, 14, 28, 56, 1000):
        seen, given = views[:, -days:], past[:, -days:]
        estimates += [coming * seen.sum(axis=1) / (given.sum(axis=1) + 0.5)]
        if days >= 28:  # A straight line through views against promotion.
            centred = given - given.mean(axis=1, keepdims=True)
            slope = (centred * seen).sum(axis=1) / (np.square(centred).sum(axis=1) + 0.5)
            change = coming - past[:, -7:].mean(axis=1)
            estimates += [views[:, -7:].mean(axis=1) + np.maximum(slope, 0) * change]
    return summaries, estimates
