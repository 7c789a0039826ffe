"""Writes simulated reposts as an export would hold them: four weeks, cut off at their end.

python -m cascade_jax.simulate --output=history.csv
python -m cascade_jax.simulate --output=today.csv --seed=1 --last=36h
"""

import logging
from typing import Any

from absl import flags

from cascade_jax import cli


def main(options: Any) -> None:
    """Simulates as the flags say."""
    from cascade_jax import outputs
    from cascade_jax.data import simulator, units

    outputs.check_output(options.output)
    last = units.parse_duration(options.last, 1.0, "span (--last)")
    events = simulator.simulate(cascades=options.cascades, users=options.users, seed=options.seed)
    table = simulator.export(events, last)
    outputs.write_table(table, options.output)
    logging.getLogger("cascade_jax").info(
        f"Wrote {len(table):,} simulated events in {table['cascade'].nunique():,} cascades "
        f"to {options.output}."
    )


if __name__ == "__main__":
    command = cli.Command(__doc__)
    own: dict[str, Any] = {"flag_values": command.flags}
    flags.DEFINE_string("output", None, "A .csv, .tsv or .parquet file.", required=True, **own)
    flags.DEFINE_integer("seed", 0, "The demo trains on 0; any other gives new cascades.", 0, **own)
    flags.DEFINE_integer("cascades", 3000, "How many start in the four weeks.", 1, **own)
    flags.DEFINE_integer("users", 20000, "Size of the population.", 1, **own)
    flags.DEFINE_string("last", "4w", "Keep the cascades that are at most this old.", **own)
    command.run(main)
