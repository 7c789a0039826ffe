"""Forecasts how much each cascade will grow, or each item's views, and lists the largest.

python -m cascade_jax.predict --input=today.csv --horizon=24h
python -m cascade_jax.predict --workdir=runs/mine --input=today.csv --output=forecast.csv \\
    [--threshold=1000] [--now=now] [--horizon=6h,24h] [--explain] [--report=today.html]
python -m cascade_jax.predict --workdir=runs/views --input=new.csv --output=views.csv \\
    [--promotion=plan.csv] [--tweets=tweets.csv] [--now=latest]
"""

import logging
from typing import Any

from cascade_jax import _cli
lazy from cascade_jax import runtime
lazy from cascade_jax.pipeline import forecasting, packaged, provenance
lazy from cascade_jax.pipeline.question import Question
lazy from cascade_jax.pipeline.trained import Trained
lazy from cascade_jax.reporting import outputs
lazy from cascade_jax.storage.workdir import Workdir


def main(options: Any) -> None:
    """Forecasts as the flags say."""
    workdir = Workdir(options.workdir) if options.workdir else None
    config, fields = workdir.read_config()[0] if workdir else None, _cli.reading_fields(options)
    sources = [*options.input, fields["items"], options.tweets, *options.promotion]
    _cli.require_files(*sources)

    question = Question(
        horizon=options.horizon,
        ahead=options.ahead,
        curve=options.curve,
        quantiles=options.quantiles,
        explain=options.explain,
        now=options.now,
        age=options.age,
        coverage=options.coverage,
        threshold=options.threshold or None,
        cutoff=_cli.number(options.cutoff),
        adapt=options.adapt,
        promotion=options.promotion,
    )
    runtime.configure()
    if options.output or options.report:
        kept = provenance.protected(config, workdir, *sources)
        outputs.check_outputs(kept, table=options.output, page=options.report)
    if workdir:
        trained, source = Trained.read(workdir), options.input
    else:
        trained, source = packaged.model_for(options.input, question, **fields)
    found = forecasting.forecast(trained, source, question, for_page=bool(options.report), **fields)
    if options.report:
        outputs.write_page(found.page(), options.report)
    if options.output:  # Before printing, which a closed pipe can cut short.
        outputs.write_table(found.table, options.output)
    logging.getLogger("cascade_jax").info("\n" + found.summary(options.top))
    _cli.say_written(options.output, options.report)


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_model_flags()
    command.define_required("input", f"Events, or a daily table. {_cli.INPUT}", repeated=True)
    command.define("output", "", _cli.TABLE)
    command.define(
        "threshold",
        "",
        "Adds p_exceed, the chance of reaching this size, or a multiple of the size so far "
        "as in 2x.",
    )
    command.define(
        "cutoff",
        "",
        "Adds alert, true from this chance on, as in 0.4. Default: what backtest recommended.",
    )
    command.define("report", "", "An .html file to write the watch-list to.")
    command.define("horizon", "", "The age that growth runs to, or several, as in 6h,24h.")
    command.define("ahead", "", "In place of --horizon, spans from the forecast, as in 1h,6h.")
    command.define("curve", False, "Gives a row for each of a grid of ages up to the horizon.")
    command.define("quantiles", "", "Adds a column for each, as in 0.05,0.5,0.95.")
    command.define("explain", False, "Adds reasons: what most raises or lowers each forecast.")
    command.define(
        "now",
        "",
        "The moment of the forecast, or now; by default, where the events stop. For daily series, "
        "the last day observed, or latest for each item's last; by default, the window's last.",
    )
    command.define("age", "", "In place of --now, one age to forecast all from, as in 1h.")
    command.define("coverage", 0.8, "The share of outcomes that intervals hold.")
    command.define("top", 10, "How many rows to print.", 0)
    command.define(
        "promotion",
        [],
        "For daily series, a plan: the shares to come (item,day,shares) or the tweets.",
    )
    command.define_reading_flags()
    command.define_scale_flags()
    command.run(main)
