"""Scores a trained model beside its baselines, and writes report.html in its workdir.

python -m cascade_jax.evaluate --workdir=runs/mine [--input=later.csv]
"""

import logging
from typing import Any

from absl import flags

from cascade_jax import cli


@cli.without_sklearn()
def main(options: Any) -> None:
    """Evaluates as the flags say."""
    from cascade_jax import api, files
    from cascade_jax.daily import scores as daily
    from cascade_jax.evaluation import tables
    from cascade_jax.workdir import Workdir

    folder = Workdir(options.workdir).path
    report, fields = folder / "report.html", cli.reading_fields(options)
    fields |= {"threshold": options.threshold or None, "observed": options.observed}
    scores = api.load(options.workdir).evaluate(options.input or None, report=report, **fields)
    files.write_json(folder / "evaluation.json", scores)
    table = daily.score_table if "settings" in scores else tables.score_table
    logging.getLogger("cascade_jax").info(f"\n{table(scores)}\nWrote {report}.")


if __name__ == "__main__":
    command = cli.Command(__doc__)
    own: dict[str, Any] = {"flag_values": command.flags}
    flags.DEFINE_string("workdir", None, "The folder of a trained model.", required=True, **own)
    flags.DEFINE_string("input", "", "Data to score. Empty: the run's own test set.", **own)
    flags.DEFINE_string("threshold", "", "Scores the chance of this size, or of 2x.", **own)
    flags.DEFINE_integer(
        "observed",
        None,
        "With --threshold: ask when a cascade reaches this size, not at the window.",
        1,
        **own,
    )
    command.define_reading_flags(daily=True)
    command.run(main)
