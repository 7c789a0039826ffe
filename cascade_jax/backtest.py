"""Replays a history, and finds which alerts would have been raised, and how early.

python -m cascade_jax.backtest --workdir=runs/mine --threshold=500 \\
    [--input=last_year.csv] [--every=10min] [--false_alarms=2] [--output=alerts.csv]

It writes backtest.html and backtest.json in the workdir, and predict then adds an alert column.
Without a workdir it replays the packaged model, and writes only the files that are named:

python -m cascade_jax.backtest --input=last_year.csv --horizon=24h --threshold=500 --report=x.html
"""

import contextlib
import logging
from typing import Any

from cascade_jax import _cli
from cascade_jax.errors import UserError
lazy from cascade_jax import _files, runtime
lazy from cascade_jax.pipeline import assessment, backtesting, packaged, provenance
lazy from cascade_jax.pipeline.question import Question
lazy from cascade_jax.pipeline.trained import Trained
lazy from cascade_jax.reporting import backtest, outputs
lazy from cascade_jax.storage.workdir import Workdir


def main(options: Any) -> None:
    """Replays as the flags say."""
    if not (options.workdir or options.input):
        raise UserError("Name a trained model with --workdir, or a history with --input.")
    workdir = Workdir(options.workdir) if options.workdir else None
    config, fields = workdir.read_config()[0] if workdir else None, _cli.reading_fields(options)
    sources = [*options.input, fields["items"], options.tweets]
    kept = provenance.protected(config, workdir, *sources)
    _cli.require_files(*sources)

    question = Question(
        horizon=options.horizon,
        ahead=options.ahead,
        threshold=options.threshold,
        adapt=options.adapt,
    )
    backtesting.check(question, budget := _cli.number(options.false_alarms))
    own = [workdir.backtest_page, workdir.backtest_file] if workdir else []
    outputs.check_outputs(kept, table=options.output, page=options.report)
    if options.scores:
        outputs.check_output(options.scores, [*kept, options.output], suffixes=[".json"])
    runtime.configure()
    # Else training could replace the model that the cut-off is for.
    with workdir.locked() if workdir else contextlib.nullcontext():
        if workdir:
            trained, source = Trained.read(workdir, baselines=True), options.input or None
        else:
            trained, source = packaged.model_for(options.input, question, **fields)
        found = backtesting.backtest(
            trained,
            source,
            question,
            every=options.every,
            false_alarms=budget,
            name=assessment.name_of(options.input),
            **fields,
        )
        page = found.page().encode() if workdir or options.report else b""
        scores = _files.as_json(found.scores)
        if options.output:
            outputs.write_table(found.alerts, options.output)
        named = [x and outputs.destination(x) for x in (options.report, options.scores)]
        for path, contents in [*zip(files, (page, scores), strict=False) for files in (own, named)]:
            if path:
                _files.write_bytes(path, contents)
    logger = logging.getLogger("cascade_jax")
    logger.info("\n" + backtest.summary(found.scores))
    if found.scores["recommended"] and not workdir:
        logger.info(f"\nTo apply the cut-off, give predict --cutoff={found.scores['cutoff']:g}.")
    _cli.say_written(*own, options.report, options.scores, options.output)


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_model_flags()
    command.define(
        "input", [], f"The history to replay. {_cli.INPUT} Default: the run's own test period."
    )
    command.define_required(
        "threshold", "The size to be warned of. For daily series, views within --ahead days."
    )
    command.define("every", "", "How often to ask, as in 10min. Default: to suit the horizon.")
    command.define(
        "false_alarms",
        "",
        "How many a day to accept. Default: one for every five that reach the threshold.",
    )
    command.define("horizon", "", "The age by which to reach it, if not the trained one.")
    command.define("ahead", "", "For daily series, the days in which to, if not as trained.")
    command.define("output", "", f"For cascade,reached_at,alerted_at. {_cli.TABLE}")
    command.define("report", "", "An .html file that gets what backtest.html does.")
    command.define("scores", "", "A .json file that gets what backtest.json does.")
    command.define_reading_flags()
    command.define_scale_flags()
    command.run(main)
