"""What the commands share: flags, log lines, and failures without tracebacks."""

import contextlib
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from absl import flags

from cascade_jax.errors import Interrupted, UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_OVERRIDE = "--config."
_READING_FLAGS = {
    "columns": "Other column names, as in cascade=tweet_id,time=created_at.",
    "items": "A table with each cascade's start, or the dates that go with citations.",
    "time_unit": "The unit of times that are plain numbers, as in seconds, ms or days.",
    "end": "When collection stopped, or how long each cascade was followed, as in 24h. "
    "By default, where the events stop.",
}


class Command:
    """A command's own absl flags, kept apart from those that libraries define.

    Pass `flag_values=command.flags` when defining one. Heavy imports belong inside the function
    given to `run`, so that --help and a bad flag answer at once.
    """

    def __init__(self, description: str | None, *, takes_config: bool = False) -> None:
        self.description = description
        self.flags = flags.FlagValues()
        self.overrides: dict[str, str] = {}
        if takes_config:
            flags.DEFINE_string(
                "config",
                None,
                "A config file, or a packaged one's name, such as hepph. "
                "--config.FIELD=VALUE changes one of its fields.",
                flag_values=self.flags,
                required=True,
            )

    def define_reading_flags(self, *, daily: bool = False) -> None:
        """Defines the flags that say how to read --input; `daily` if it may be a daily table."""
        tweets = {"tweets": "For daily series, a table of the tweets about them."} if daily else {}
        for name, meaning in (_READING_FLAGS | tweets).items():
            flags.DEFINE_string(name, "", meaning, flag_values=self.flags)

    def config(self) -> "ConfigDict":
        """The config that the flags describe."""
        from cascade_jax import settings

        return settings.load_config(self.flags.config, self.overrides)

    def run(self, main: Callable[[Any], int | None]) -> NoReturn:
        """Parses the command line, calls `main(flags)`, and exits with what it returns."""
        self._parse(sys.argv[1:])
        logger = logging.getLogger("cascade_jax")
        logger.addHandler(logging.StreamHandler(sys.stdout))
        logger.setLevel(logging.INFO)
        logger.propagate = False
        logging.raiseExceptions = False  # A closed pipe, as after `| head`, is no failure.
        logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax narrates every save.
        try:
            sys.exit(main(self.flags))
        except (UserError, OSError) as error:
            _fail(f"Error: {error}", 1)
        except Interrupted as error:
            _fail(str(error), 128 + error.signal_number)
        except KeyboardInterrupt:
            _fail("Stopped.", 128 + signal.SIGINT)

    def _parse(self, arguments: list[str]) -> None:
        if {"-h", "--help"} & set(arguments):
            described = self.flags.get_help(include_special_flags=False).splitlines()
            print(self.description, *(line for line in described if line[:1] == " "), sep="\n")
            sys.exit(0)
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
        except flags.Error as error:
            _fail(f"Error: {str(error).rstrip('.')}. See --help.", 2)


def reading_fields(options: Any) -> dict[str, Any]:
    """The values of the flags that say how to read --input, by name; `tweets` only if given."""
    fields = {name: options[name].value for name in _READING_FLAGS}
    return fields | ({"tweets": options.tweets} if getattr(options, "tweets", "") else {})


@contextlib.contextmanager
def without_sklearn() -> Iterator[None]:
    """Hides scikit-learn, which LightGBM takes a second to import for wrappers that go unused."""
    hidden = sys.modules.setdefault("sklearn", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hidden:
            del sys.modules["sklearn"]


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
