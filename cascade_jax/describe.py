"""Summarises events or daily series, and lists each cascade's or item's figures.

python -m cascade_jax.describe --input=events.csv --window=1h --horizon=24h --output=cascades.csv
python -m cascade_jax.describe --input=channel.zip --output=videos.csv
"""

import logging
from typing import Any

from cascade_jax import _cli
lazy from cascade_jax.reporting import outputs, summary


def main(options: Any) -> None:
    """Describes as the flags say."""
    sources = [*options.input, options["items"].value, options.tweets]
    _cli.require_files(*sources)

    if options.output:
        outputs.check_output(options.output, inputs=sources)
    fields = _cli.reading_fields(options) | {"counting": options.counting}
    table, lines = summary.describe(options.input, options.window, options.horizon, **fields)
    logging.getLogger("cascade_jax").info("\n" + lines)
    if options.output:
        outputs.write_table(table, options.output)
    _cli.say_written(options.output)


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("input", f"Events, or a daily table. {_cli.INPUT}", repeated=True)
    command.define("window", "", "How long to observe each cascade, as in 1h.")
    command.define("horizon", "", "The age that growth runs to. Default: no limit.")
    command.define("output", "", _cli.TABLE)
    command.define("counting", "users", "paths counts a user each time they act. Default: users.")
    command.define_reading_flags()
    command.define_scale_flags()
    command.run(main)
