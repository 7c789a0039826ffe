"""A whole reproduction: the runs, then their tables, figures and report."""

import logging

import pandas as pd
from etils import epath
from matplotlib.figure import Figure

from cascade_jax import _files
from cascade_jax.errors import UserError
from cascade_jax.reporting import outputs
from cascade_jax.reporting.drawing import as_image
from cascade_jax.reproduction import claims, figures, projection, report, results
from cascade_jax.reproduction.plan import BASELINES, MAIN, VARIANTS, Plan, Trial
from cascade_jax.reproduction.runs import Runs
from cascade_jax.storage.workdir import Workdir

_PAGE = "report.html"
_TABLES = ("statistics", "scores", "ratios", "differences", "claims", "runs", "tsne")
_FILES = [*(f"{x}.csv" for x in _TABLES), *(f"figures/{x}.pdf" for x in report.CAPTIONS)]

logger = logging.getLogger("cascade_jax")


def reproduce(plan: Plan, path: epath.PathLike) -> dict[str, pd.DataFrame]:
    """Finishes the plan's runs under `path`, writes the results there, and returns the tables."""
    top = Workdir(path)
    _check_owner(top)
    runs = Runs.prepare(plan, top.path)
    with top.locked():
        tables = _tables(runs, runs.finish())
        drawn = _figures(runs, tables)
        page = report.render(runs, tables, drawn)
        _files.write_bytes(top.path / _PAGE, page.encode())  # First: it marks the rest as ours.
        for name in _FILES:
            place = top.path / name
            if place.suffix == ".csv" and place.stem in tables:
                with _files.writing(place) as temporary:
                    outputs.dump_table(tables[place.stem], temporary, ".csv")
            elif place.suffix == ".pdf" and place.stem in drawn:
                _files.write_bytes(place, as_image(drawn[place.stem], "pdf"))
            else:  # An earlier plan may have left it.
                place.unlink(missing_ok=True)
    logger.info("\n" + report.as_text(runs.plan, tables))
    return tables


def _check_owner(top: Workdir) -> None:
    """Refuses a folder where the results would replace files that are not a reproduction's."""
    if top.config_file.exists():
        raise UserError(f"{top.path} is the workdir of a single run. Choose another --workdir.")
    page = top.path / _PAGE
    if page.exists() and report.is_ours(page.read_bytes()):
        return
    for name in (_PAGE, *_FILES):
        if (top.path / name).exists():
            raise UserError(
                f"{top.path / name} would be replaced, and no reproduction's report is there to "
                "show that it is an earlier result. Move it, or choose another --workdir."
            )


def _tables(runs: Runs, outcomes: results.Outcomes) -> dict[str, pd.DataFrame]:
    plan, differences = runs.plan, claims.differences(runs, outcomes)
    tables = {
        "statistics": results.statistics(runs),
        "scores": results.over_seeds(runs, outcomes, "model", plan.models),
        "differences": differences,
        "claims": claims.verdicts(plan, differences),
        "runs": results.each_run(runs, outcomes),
    }
    if plan.ratios:
        tables["ratios"] = results.over_seeds(runs, outcomes, "ratio", plan.ratios)
    if MAIN in plan.models:
        first = Trial(plan.windows[0], MAIN, plan.seeds[0])
        tables["tsne"] = projection.project(runs.workdir(first), runs.dataset(first))
    return tables


def _figures(runs: Runs, tables: dict[str, pd.DataFrame]) -> dict[str, Figure]:
    plan, datasets, scores = runs.plan, runs.by_window, tables["scores"]
    cascades = {window: results.kept_cascades(dataset) for window, dataset in datasets.items()}
    drawn = {
        "sizes": figures.sizes(cascades),
        "pace": figures.pace(datasets[plan.windows[0]], [x.window for x in datasets.values()]),
        **figures.gaps(cascades),
        "models": figures.msle_by_window(scores, [x for x in plan.models if x not in VARIANTS]),
    }
    if set(VARIANTS) & set(plan.models):
        variants = [x for x in plan.models if x in (MAIN, *VARIANTS, *BASELINES)]
        drawn["variants"] = figures.msle_by_window(scores, variants)
    if "ratios" in tables:
        drawn["ratios"] = figures.msle_by_ratio(tables["ratios"])
    if "tsne" in tables:
        drawn |= {f"tsne_{x}": figures.projection(tables["tsne"], x) for x in projection.LAYERS}
    return drawn
