"""Summarises a file of events, and lists each cascade's observed size and growth.

python -m cascade_jax.describe --input=events.csv --window=1h --horizon=24h --output=cascades.csv
"""

import logging
from typing import Any

from absl import flags

from cascade_jax import cli

_READING_FLAGS = {
    "columns": "Other column names, as in cascade=tweet_id,time=created_at.",
    "items": "A table with each cascade's start, or the dates that go with citations.",
    "time_unit": "The unit of times that are plain numbers, as in seconds, ms or days.",
    "end": "When collection stopped, or how long each cascade was followed, as in 24h. "
    "By default, where the events stop.",
}


def define_reading_flags(command: cli.Command) -> None:
    """Defines the flags that say how to read --input."""
    for name, meaning in _READING_FLAGS.items():
        flags.DEFINE_string(name, "", meaning, flag_values=command.flags)


def reading_fields(options: Any) -> dict[str, Any]:
    """The values of those flags, by name."""
    return {name: options[name].value for name in _READING_FLAGS}


def main(options: Any) -> None:
    """Describes as the flags say."""
    from cascade_jax import outputs
    from cascade_jax.data import reading, summary, units

    units.check_span(options.window, options.horizon)
    if options.output:
        outputs.check_output(options.output, inputs=[options.input, options["items"].value])
    fields = reading_fields(options)
    events = reading.read_events(options.input, counting=options.counting, **fields)
    window, horizon = units.parse_span(options.window, options.horizon, events.unit_seconds)
    table = summary.describe(events, window, horizon)
    logger = logging.getLogger("cascade_jax")
    logger.info("\n" + summary.summarise(events, table, window, horizon))
    if options.output:
        outputs.write_table(table, options.output)
        logger.info(f"Wrote {options.output}.")


if __name__ == "__main__":
    command = cli.Command(__doc__)
    own: dict[str, Any] = {"flag_values": command.flags}
    flags.DEFINE_string("input", None, "A file or folder of events.", required=True, **own)
    flags.DEFINE_string("window", "", "How long to observe each cascade, as in 1h.", **own)
    flags.DEFINE_string("horizon", "", "The age that growth runs to. Empty: no limit.", **own)
    flags.DEFINE_string("output", "", "A .csv, .tsv, .parquet or .xlsx file to write.", **own)
    flags.DEFINE_string(
        "counting", "users", "Or paths, where a user who acts twice counts twice.", **own
    )
    define_reading_flags(command)
    command.run(main)
