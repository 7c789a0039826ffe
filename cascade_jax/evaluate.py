"""Scores a trained model beside its baselines, and writes report.html in its workdir.

python -m cascade_jax.evaluate --workdir=runs/mine [--input=later.csv] [--age=15min]
"""

import logging
from typing import Any

from cascade_jax import _cli
lazy from cascade_jax import _files, api, runtime
lazy from cascade_jax.reporting import tables
lazy from cascade_jax.storage.workdir import Workdir


def main(options: Any) -> None:
    """Evaluates as the flags say."""
    workdir, fields = Workdir(options.workdir), _cli.reading_fields(options)
    workdir.read_config()
    _cli.require_files(*options.input, fields["items"], options.tweets)
    fields |= {"threshold": options.threshold or None, "observed": options.observed}
    fields["age"] = options.age
    runtime.configure()
    with workdir.locked():  # Else training could replace the model that the report is about.
        model, report = api.load(workdir.path), workdir.report_file
        scores = model.evaluate(options.input or None, report=report, **fields)
        _files.write_json(workdir.evaluation_file, scores)
    shown = f"{tables.score_table(scores)}\n{tables.band_tables(scores)}"
    logging.getLogger("cascade_jax").info(f"\n{shown}\nWrote {report}.")


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("workdir", "The folder of a trained model.")
    command.define("input", [], f"Data to score. {_cli.INPUT} Default: the run's own test set.")
    command.define("age", "", "The age to forecast from, if not the trained window.")
    command.define("threshold", "", "Also scores the chance of this size, or a multiple as in 2x.")
    command.define(
        "observed",
        None,
        "With --threshold: ask when a cascade reaches this size, not at the window.",
        1,
    )
    command.define_reading_flags()
    command.run(main)
