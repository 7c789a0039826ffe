"""Summarises a file of events, and lists each cascade's observed size and growth.

python -m cascade_jax.describe --input=events.csv --window=1h --horizon=24h --output=cascades.csv
"""

import logging
from typing import Any

from cascade_jax import _cli
lazy from cascade_jax.data.events import reading
lazy from cascade_jax.data.tabular import units
lazy from cascade_jax.reporting import outputs, summary


def main(options: Any) -> None:
    """Describes as the flags say."""
    _cli.require_files(options.input, options["items"].value)

    units.check_span(options.window, options.horizon)
    if options.output:
        outputs.check_output(options.output, inputs=[options.input, options["items"].value])
    fields = _cli.reading_fields(options)
    events = reading.read_events(options.input, counting=options.counting, **fields)
    window, horizon = units.parse_span(options.window, options.horizon, events.unit_seconds)
    table = summary.describe(events, window, horizon)
    logger = logging.getLogger("cascade_jax")
    logger.info("\n" + summary.summarise(events, table, window, horizon))
    if options.output:
        outputs.write_table(table, options.output)
        logger.info(f"Wrote {options.output}.")


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("input", "A file or folder of events.")
    command.define("window", "", "How long to observe each cascade, as in 1h.")
    command.define("horizon", "", "The age that growth runs to. Default: no limit.")
    command.define("output", "", _cli.TABLE)
    command.define("counting", "users", "paths counts a user each time they act. Default: users.")
    command.define_reading_flags()
    command.run(main)
