"""Asks a model of daily views what unseen influence, promotion or a user's tweet would bring.

python -m cascade_jax.whatif --workdir=runs/views --measure=unseen|promotion|loudness \\
    --output=out.csv [--promotion=plan.csv]
"""

import logging
import os
from typing import Any

from cascade_jax import _cli, _terminal
from cascade_jax.errors import UserError
lazy from cascade_jax import runtime
lazy from cascade_jax.pipeline import provenance, whatif
lazy from cascade_jax.pipeline.trained import Trained
lazy from cascade_jax.reporting import outputs
lazy from cascade_jax.storage.workdir import Workdir


def main(options: Any) -> None:
    """Answers as the flags say."""
    workdir, fields = Workdir(options.workdir), _cli.reading_fields(options)
    config, _ = workdir.read_config()
    sources = [*options.input, options.users, fields["items"], options.tweets, *options.promotion]
    _cli.require_files(*sources)

    names = ("measure", "days", "dose", "day", "baseline", "simulations")
    question = whatif.WhatIf(**{name: options[name].value for name in names})
    if config.model.kind != "daily":
        raise UserError(
            f"{workdir.path} is a model of cascades, and whatif is about daily series. Train one "
            "with --config=views."
        )
    kept = provenance.protected(config, workdir, *sources)
    named = "" if options.output == _terminal.STANDARD_OUTPUT else options.output
    plot = options.plot or (named and f"{os.path.splitext(named)[0]}.png")
    if options.output:
        outputs.check_output(options.output, kept)
    if plot:
        outputs.check_output(plot, kept, suffixes=whatif.PLOT_SUFFIXES)
    runtime.configure()
    asked = options.input, options.promotion, options.users
    found = whatif.answer(Trained.read(workdir), question, *asked, **fields)
    if options.output:
        outputs.write_table(found.table, options.output)
    if plot:
        found.plot(plot)
    logging.getLogger("cascade_jax").info("\n" + found.summary)
    _cli.say_written(options.output, plot)


if __name__ == "__main__":
    command = _cli.Command(__doc__)
    command.define_required("workdir", "The folder of a trained model.")
    command.define_required(
        "measure",
        "unseen: views with no promotion at all. promotion: views gained from shares or tweets. "
        "loudness: views that follow from one user's tweet.",
    )
    command.define("output", "", _cli.TABLE)
    command.define("plot", "", "A .png, .svg or .pdf file. Default: --output as .png.")
    command.define("input", [], "A daily table. Default: some training items.")
    command.define("promotion", [], "A plan: a table of shares (item,day,shares) or of tweets.")
    command.define("dose", 1.0, "Without a plan, how many shares to add.")
    command.define("day", 1, "The day to add them on.")
    command.define("baseline", 0.0, "Shares on every day, besides those added.")
    command.define("days", 0, "How long to follow the response. Default: the horizon.")
    command.define("users", "", "For loudness, a table of user,followers[,cohort].")
    command.define("simulations", 200, "For loudness, how many of each tweet.")
    command.define_reading_flags()
    command.run(main)
