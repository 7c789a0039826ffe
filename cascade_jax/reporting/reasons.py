"""The `reasons` column: what most raises or lowers each forecast, in plain words."""

from typing import Any

import numpy as np

from cascade_jax.data import context
from cascade_jax.data.messages import printable
from cascade_jax.models.features.reasons import LEAST_GROWTH, Reasons

_SHOWN, _LEAST_SHOWN = 3, 1.05
_WORDS = {
    "timing": "its pace",
    "links": "the shape of its tree",
    "followers": "its participants' followers",
    "clock": "the hour and day",
    context.AUTHOR: "its author's earlier posts",
    context.PARTICIPANTS: "its participants' records",
    context.RECENT: "how recent cascades have done",
}


def in_words(reasons: Reasons, known: Any, growth: np.ndarray, asked: np.ndarray) -> list[str]:
    """A text for each cascade, whose numbers multiply out to the growth that was `asked` about.

    Args:
        known: The cascades' `Context`.
        growth: [cascades] the model's forecast for the span that the reasons are about.
        asked: [cascades] the forecast to explain, whose span may be shorter.
    """
    factors = np.column_stack(list(reasons.factors.values()))
    top = np.argsort(-np.abs(np.log(factors)), axis=1, kind="stable")[:, :_SHOWN]
    shown = np.take_along_axis(factors, top, axis=1)
    shown[np.abs(np.log(shown)) < np.log(_LEAST_SHOWN)] = 1
    growth = np.maximum(growth, LEAST_GROWTH)
    usual = reasons.usual * np.maximum(asked, LEAST_GROWTH) / growth
    rest = growth / reasons.usual / shown.prod(axis=1)
    words = [_words(topic, known, len(growth)) for topic in reasons.factors]

    def text(row: int, usual: float, topics: list[int], own: list[float], rest: float) -> str:
        parts = (
            f"x{x:.3g} for {words[k][row]}; " for k, x in zip(topics, own, strict=True) if x != 1
        )
        start = f"{usual:,.0f}" if usual >= 100 else f"{usual:.3g}"
        return f"Usual for its age and size: {start}; {''.join(parts)}x{rest:.3g} for all else"

    return list(
        map(text, range(len(rest)), *(x.tolist() for x in (usual, top, shown, rest)), strict=True)
    )


def _words(topic: str, known: Any, count: int) -> list[str]:
    """[cascades] what a topic is called."""
    if (name := topic.removeprefix(context.ATTRIBUTE)) == topic or topic not in known.groups:
        return [_WORDS.get(topic) or printable(name)] * count
    values = known.attribute(name).tolist()

    def named(value: Any) -> str:
        if value is None or value != value:
            return f"{printable(name)} being blank"
        return (
            f"{printable(name)} {printable(value) if isinstance(value, str) else f'{value:.10g}'}"
        )

    texts = {x: named(x) for x in set(values) if x == x}
    return [texts.get(x) or named(None) for x in values]
