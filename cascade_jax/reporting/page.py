"""What all reports share. Each is one page that needs no network and runs only its own script."""

import base64
import hashlib
import importlib.resources
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
lazy from matplotlib.figure import Figure

lazy from cascade_jax.reporting.drawing import as_image


def render(
    template: str,
    drawn: Mapping[str, Figure],
    filters: Mapping[str, Callable[..., str]] | None = None,
    script: str = "",
    **values: Any,
) -> str:
    """Fills in a template, which extends page.html.jinja. All values are escaped.

    Args:
        script: The name of a file in this folder. The page's policy allows only that to run.
    """
    folders = [jinja2.PackageLoader(f"cascade_jax.{x}", ".") for x in ("reporting", "reproduction")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"show": format, **(filters or {})}
    images = {name: _inline(figure) for name, figure in drawn.items()}
    code = script and importlib.resources.read_text(__package__, script)
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    page = templates.get_template(template).render(
        images=images, script=code, digest=digest, **values
    )
    return page.encode(errors="backslashreplace").decode()  # A file's name need not be Unicode.


def _inline(figure: Figure) -> str:
    """The figure as the address of an image that needs no file."""
    image = as_image(figure, "svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()
