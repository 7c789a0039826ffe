"""Forecasts how much each cascade will grow, and lists those to look at first.

python -m cascade_jax.predict --workdir=runs/mine --input=today.csv --output=forecast.csv \\
    [--threshold=1000] [--horizon=12h]
"""

import logging
from typing import Any

from absl import flags

from cascade_jax import cli, describe


def main(options: Any) -> None:
    """Forecasts as the flags say."""
    from cascade_jax import forecasting, inputs, outputs, runtime, watchlist
    from cascade_jax.trained import Trained
    from cascade_jax.workdir import Workdir

    question = forecasting.Question(
        horizon=options.horizon,
        now=options.now,
        age=options.age,
        coverage=options.coverage,
        threshold=options.threshold or None,
    )
    runtime.configure()
    workdir, fields = Workdir(options.workdir), describe.reading_fields(options)
    trained = Trained.read(workdir)
    if options.output:
        kept = [options.input, fields["items"]]
        kept += [workdir.config_file, workdir.metrics_file, workdir.model_file]
        kept += [
            x for place in inputs.training_files(trained.config, workdir) for x in place.values()
        ]
        outputs.check_output(options.output, kept)
    forecast = forecasting.forecast(trained, options.input, question, **fields)
    if options.output:  # Before printing, which a closed pipe can cut short.
        outputs.write_table(forecast.table, options.output)
    logger = logging.getLogger("cascade_jax")
    logger.info("\n" + watchlist.summarise(forecast, question, options.top))
    if options.output:
        logger.info(f"\nWrote {options.output}.")


if __name__ == "__main__":
    command = cli.Command(__doc__)
    own: dict[str, Any] = {"flag_values": command.flags}
    flags.DEFINE_string("workdir", None, "The folder of a trained model.", required=True, **own)
    flags.DEFINE_string("input", None, "A file or folder of events.", required=True, **own)
    flags.DEFINE_string("output", "", "A .csv, .tsv, .parquet or .xlsx file to write.", **own)
    flags.DEFINE_string(
        "threshold",
        "",
        "Adds p_exceed, the chance of reaching this size, or a multiple of the size so far "
        "as in 2x.",
        **own,
    )
    flags.DEFINE_string("horizon", "", "The age that growth runs to, if not the model's.", **own)
    flags.DEFINE_string("now", "", "The moment of the forecast. Empty: where events stop.", **own)
    flags.DEFINE_string("age", "", "In place of --now, the age of all, as in 1h.", **own)
    flags.DEFINE_float("coverage", 0.8, "The share of outcomes that intervals hold.", **own)
    flags.DEFINE_integer("top", 10, "How many open cascades to print.", 0, **own)
    describe.define_reading_flags(command)
    command.run(main)
