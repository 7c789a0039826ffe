"""Writes simulated reposts as an export would hold them: four weeks, cut off at their end.

python -m cascade_jax.simulate --output=history.csv
python -m cascade_jax.simulate --output=today.csv --seed=1 --last=36h

Or simulated videos, and the tweets that drive their views:

python -m cascade_jax.simulate --videos=400 --output=daily.csv --tweets=tweets.csv
"""

import logging
from typing import Any

from cascade_jax import _cli
from cascade_jax.errors import UserError
lazy from cascade_jax.data.simulation import daily_simulator, simulator
lazy from cascade_jax.data.tabular import units
lazy from cascade_jax.reporting import outputs


def main(options: Any) -> None:
    """Simulates as the flags say."""
    outputs.check_output(options.output)
    if options.videos:
        return _videos(options)
    if options.tweets:
        raise UserError("--tweets goes with --videos, as in --videos=400.")
    last = units.parse_duration(options.last, 1.0, "span (--last)")
    events = simulator.simulate(cascades=options.cascades, users=options.users, seed=options.seed)
    table = simulator.export(events, last)
    outputs.write_tables({options.output: table}, overwrite=options.overwrite)
    logging.getLogger("cascade_jax").info(
        f"Wrote {len(table):,} simulated events in {table['cascade'].nunique():,} cascades "
        f"to {options.output}."
    )


def _videos(options: Any) -> None:
    if options.tweets:
        outputs.check_output(options.tweets, inputs=[options.output])
    series = daily_simulator.simulate(items=options.videos, days=options.days, seed=options.seed)
    daily, tweets = daily_simulator.export(series)
    tables = {options.output: daily} | ({options.tweets: tweets} if options.tweets else {})
    outputs.write_tables(tables, overwrite=options.overwrite)
    logger = logging.getLogger("cascade_jax")
    if options.tweets:
        logger.info(f"Wrote {len(tweets):,} simulated tweets to {options.tweets}.")
    logger.info(
        f"Wrote {options.days} days of {len(series):,} simulated videos to {options.output}."
    )


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("output", _cli.TABLE)
    command.define("seed", 0, "The demo trains on 0; any other gives new cascades.", 0)
    command.define("cascades", 3000, "How many start in the four weeks.", 1)
    command.define("users", 20000, "Size of the population.", 1)
    command.define("last", "4w", "Keep only cascades at most this old. Default: 4w.")
    command.define("videos", 0, "So many daily series, in place of reposts.", 0)
    command.define("days", 120, "How many days each video has.", 1, 2000)
    command.define("tweets", "", "A file for the tweets about the videos.")
    command.define("overwrite", False, "Replaces files that hold other data.")
    command.run(main)
