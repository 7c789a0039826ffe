"""What the commands share: flags, help, and failures without tracebacks."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from absl import flags
lazy from ml_collections import ConfigDict

from cascade_jax import _terminal
from cascade_jax.errors import Interrupted, UserError, is_out_of_memory
lazy from cascade_jax import _files, settings

_OVERRIDE = "--config."
_CONFIG = (
    "A config file, or a packaged one's name: events, views, demo, hepph, ... --config.FIELD=VALUE "
    "changes one of its fields, such as data.path, data.window, data.horizon, model.name, "
    "train.max_epochs or seed."
)
_NO_MEMORY = (
    "There is not enough memory. Earlier results are intact. Use a machine with more, or less data "
    "at a time: give a shorter span, or train with a lower data.sample or train.batch_size."
)
_READING_FLAGS = {
    "columns": "Other column names, as in cascade=tweet_id,time=created_at.",
    "items": "A table with each cascade's start or attributes, or each daily item's channel and "
    "category, or the dates that go with citations.",
    "time_unit": "The unit of times that are plain numbers, as in seconds, ms or days.",
    "end": "When collection stopped, or how long each cascade was followed, as in 24h. "
    "By default, where the events stop.",
    "tweets": "For daily series, a table of the tweets about them.",
}
_SCALE_FLAGS = {
    "scheduler": "The address of a Dask scheduler to share the work, as in tcp://HOST:8786.",
    "scratch": "A folder for the temporary files of a large input, which all workers must share. "
    "Default: the system's temporary folder.",
}
_DEFINERS: dict[type, Any] = {
    str: flags.DEFINE_string,
    bool: flags.DEFINE_boolean,
    float: flags.DEFINE_float,
    int: flags.DEFINE_integer,
    type(None): flags.DEFINE_integer,
    list: flags.DEFINE_multi_string,
}
INPUT = "A file, a folder or a pattern. It may be repeated."
TABLE = (
    "A .csv, .tsv, .json, .parquet or .xlsx file to write, a folder/ for Parquet parts, or - for "
    "CSV on standard output."
)


class Command:
    """A command's own absl flags, kept apart from those that libraries define.

    A command's heavy imports are `lazy`, so that --help and a bad flag answer at once.
    """

    def __init__(self, description: str | None, *, takes_config: bool = False) -> None:
        self.description = description
        self.flags = flags.FlagValues()
        self.overrides: dict[str, str] = {}
        self._required: list[str] = []
        if takes_config:
            self.define_required("config", _CONFIG)

    def define(self, name: str, default: Any, meaning: str, *bounds: int) -> None:
        """Defines a flag of its default's type. A list may be repeated, and None is a number."""
        define = _DEFINERS[type(default)]
        define(name, default, meaning, *bounds, flag_values=self.flags)

    def define_required(self, name: str, meaning: str, *, repeated: bool = False) -> None:
        """Defines a flag of text that must be given."""
        self.define(name, [] if repeated else "", f"Required. {meaning}")
        self._required.append(name)

    def define_reading_flags(self) -> None:
        """Defines the flags that say how to read --input."""
        for name, meaning in _READING_FLAGS.items():
            self.define(name, "", meaning)

    def define_scale_flags(self) -> None:
        """Defines the flags that say where a large input is worked on."""
        for name, meaning in _SCALE_FLAGS.items():
            self.define(name, "", meaning)

    def define_model_flags(self) -> None:
        """Defines the flags that say which model forecasts."""
        self.define(
            "workdir",
            "",
            "The folder of a trained model. Default: the packaged model, which needs no training, "
            "but --horizon or --ahead.",
        )
        self.define(
            "adapt",
            True,
            "false keeps a trained model from adapting to the input, or giving way if far off.",
        )

    def config(self) -> ConfigDict:
        """What the config file and the flags state."""
        return settings.load_config(self.flags.config, self.overrides)

    def run(self, main: Callable[[Any], int | None]) -> NoReturn:
        """Parses the command line, calls `main(flags)`, and exits with what it returns."""
        self._parse(sys.argv[1:])
        gc.set_threshold(100_000)  # Importing and tracing make many objects and little garbage.
        atexit.register(gc.freeze)  # Nor is any worth collecting on the way out.
        is_piped = "output" in self.flags and self.flags.output == _terminal.STANDARD_OUTPUT
        _terminal.log_to(sys.stderr if is_piped else sys.stdout)
        try:
            with _terminal.stopping_on_signals(), _terminal.without_noise():
                _terminal.leave(main(self.flags) or 0)
        except (UserError, OSError) as error:
            _terminal.leave(1, f"Error: {error}")
        except Interrupted as error:
            sys.modules["jax"].distributed.shutdown()  # Other hosts take a sudden end for a crash.
            _terminal.leave_now(128 + error.signal_number, str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            _terminal.leave(1, f"Error: {_NO_MEMORY}")

    def _help(self) -> str:
        meanings = {}
        for flag in (self.flags[name] for name in self.flags):
            shown = type(flag.default) in (int, float) and flag.default != 0
            own = flag.help.partition(";\n")[0]  # absl adds to that of a repeatable flag.
            meanings[f"--{flag.name}"] = own + (f" Default: {flag.default:g}." if shown else "")
        return f"{self.description}\nFlags, as --name=value:\n{_terminal.two_columns(meanings)}"

    def _parse(self, arguments: list[str]) -> None:
        if {"-h", "--help"} & set(arguments):
            print(self._help())
            _terminal.leave(0)
        others, remaining = [], iter(arguments)
        for argument in remaining:
            if argument.startswith(_OVERRIDE) and "config" in self.flags:
                name, equals, value = argument.removeprefix(_OVERRIDE).partition("=")
                self.overrides[name] = value if equals else next(remaining, "")
            else:
                others.append(argument)
        try:
            if stray := self.flags([sys.argv[0], *others])[1:]:
                raise flags.Error(f"Unexpected argument {stray[0]!r}; flags are --name=value")
            if missing := [f"--{name}" for name in self._required if not self.flags[name].value]:
                raise flags.Error(f"Give {' and '.join(missing)}")
        except flags.Error as error:
            _terminal.leave(2, f"Error: {str(error).rstrip('.')}. See --help.")


def require_files(*paths: str) -> None:
    """Refuses a local file that is named but missing, without the imports that reading needs."""
    for path in paths:
        if path and _files.is_local(path) and not _files.is_present(path):
            raise UserError(f"There is no file {path}.")


def number(text: str) -> Any:
    """The value of a flag that may be empty. Other text stays, for its own check to refuse."""
    try:
        return float(text) if text else None
    except ValueError:
        return text


def say_written(*paths: Any) -> None:
    """Names the files that a command wrote, if any."""
    if names := [str(x) for x in paths if x and x != _terminal.STANDARD_OUTPUT]:
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        _terminal.logger.info(f"\nWrote {listed}.")


def reading_fields(options: Any) -> dict[str, Any]:
    """The values of the flags that say how and where to read --input, by name."""
    return {name: options[name].value for name in _READING_FLAGS | _SCALE_FLAGS if name in options}
