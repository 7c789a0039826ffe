"""What all reports share. Each is one page that needs no network and runs no script."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from cascade_jax.data.tabular import arrow
from cascade_jax.data.tabular.sources import printable
from cascade_jax.reporting.drawing import as_image

_MISSES = 10


def render(
    package: str,
    template: str,
    drawn: Mapping[str, Figure],
    filters: Mapping[str, Callable[..., str]] | None = None,
    **values: Any,
) -> str:
    """Fills in a package's template, which extends page.html.jinja. All values are escaped."""
    folders = [jinja2.PackageLoader(x, ".") for x in (package, "cascade_jax.reporting")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"show": format, **(filters or {})}
    images = {name: _inline(figure) for name, figure in drawn.items()}
    page = templates.get_template(template).render(images=images, **values)
    return page.encode(errors="backslashreplace").decode()  # A file's name need not be Unicode.


def worst_misses(ids: pa.Array, errors: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
    """The `id` and the `columns` [rows] of the rows with the largest `errors` [rows]."""
    worst = np.argsort(-errors, kind="stable")[:_MISSES]
    return [
        {"id": printable(name)} | {key: values[row] for key, values in columns.items()}
        for name, row in zip(arrow.take(ids, worst).to_pylist(), worst, strict=True)
    ]


def _inline(figure: Figure) -> str:
    """The figure as the address of an image that needs no file."""
    image = as_image(figure, "svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()
