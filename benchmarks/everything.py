"""Every model through every command and through Python, at three sizes: time and peak memory.

python -m benchmarks.everything [--models=forecaster,hip] [--sizes=tiny,usual] [--interfaces=python]

Rows go to FOLDER/rows.jsonl as they are measured, and a second run adds only those that are
missing. docs/benchmarks.md gives the method.
"""

import argparse
import json
import pathlib
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence

from benchmarks import everything_calls as calls
from benchmarks import everything_inputs as inputs
from benchmarks import timing
from benchmarks.timing import Finished
from cascade_jax.__main__ import COMMANDS
from cascade_jax.models.registry import DAILY_MODELS, MODELS
from cascade_jax.pipeline.whatif import MEASURES

SIZES = (*inputs.CASCADES, "giant")
INTERFACES = ("command", "python")
NO_MODEL = "none"  # Stands for the commands and calls that need no model.
_MEASURES = {"rnn_mas": MEASURES, "hip": ("unseen", "promotion")}
_NOISE = Finished(0.5, 0.5, 0.1)  # A smaller figure than this is not flagged, however it grew.

type Key = tuple[str, str, str, str]  # The interface, model, size and step.
type Steps = dict[str, Finished]


def _flags(options: dict[str, object], prefix: str = "") -> list[str]:
    return [f"--{prefix}{name}={value}" for name, value in options.items()]


class Case:
    """One model on one size, with a compilation cache that only the model's smaller sizes share."""

    def __init__(self, folder: pathlib.Path, model: str, size: str, epochs: int) -> None:
        self.model, self.size, self.daily = model, size, model in DAILY_MODELS
        self.inputs, self.own = folder / "inputs" / size, folder / model
        self.workdir = self.own / ("usual" if size == "giant" else size)
        self.config = {"train.max_epochs": epochs} if epochs else {}
        self.measures = _MEASURES.get(model, ())
        self.own.mkdir(exist_ok=True)

    def run(self, module: str, *arguments: object, status: int = 0) -> Finished:
        cache = str(self.own / "cache")
        return timing.run_module(module, *arguments, status=status, JAX_COMPILATION_CACHE_DIR=cache)

    def command(self, name: str, *flags: str) -> Finished:
        return self.run(f"cascade_jax.{name}", f"--workdir={self.workdir}", *flags)

    def python(self, name: str, workdir: pathlib.Path) -> Steps:
        output = self.own / "calls.json"
        job = {"calls": name, "name": self.model, "workdir": workdir, "output": output}
        job |= {x: getattr(self, x) for x in ("inputs", "daily", "config", "measures")}
        self.run("benchmarks.everything_calls", json.dumps(job, default=str))
        return {step: Finished(*x) for step, x in json.loads(output.read_text()).items()}

    def commands(self) -> Iterator[tuple[str, Finished]]:
        path, others = calls.tables(self.inputs, "new", self.daily)
        reading = _flags({"input": path, "output": self.own / "output.csv"} | others)
        if self.model == NO_MODEL:
            yield from self._commands_without_model(reading)
            return
        if self.size != "giant":
            shutil.rmtree(self.workdir, ignore_errors=True)
            path, others = calls.tables(self.inputs, "train", self.daily)
            data = _flags({"path": path} | others | calls.SPANS[self.daily], "config.data.")
            fields = _flags({"model.name": self.model} | self.config, "config.")
            config = f"--config={'views' if self.daily else 'events'}"
            yield "train", self.command("train", config, *data, *fields)
        yield "predict", self.command("predict", *reading, *_flags(calls.question(self.daily)))
        if self.size != "giant":
            yield "evaluate", self.command("evaluate")
        for measure in self.measures:
            yield measure, self.command("whatif", f"--measure={measure}", *reading)

    def _commands_without_model(self, reading: list[str]) -> Iterator[tuple[str, Finished]]:
        yield "describe", self.run("cascade_jax.describe", *reading, *_flags(calls.SPANS[False]))
        if self.size != "giant":
            for name, counts in {"cascades": inputs.CASCADES, "videos": inputs.VIDEOS}.items():
                flags = _flags({name: counts[self.size], "output": self.own / "simulated.csv"})
                yield f"simulate {name}", self.run("cascade_jax.simulate", *flags, "--overwrite")
        for name in COMMANDS if self.size == "tiny" else ():
            yield f"{name} --help", self.run(f"cascade_jax.{name}", "--help")
            yield f"{name} --bad_flag", self.run(f"cascade_jax.{name}", "--bad_flag", status=2)

    def pythons(self) -> Iterator[tuple[str, Finished]]:
        if self.model == NO_MODEL:
            yield from self.python("describe", self.workdir).items()
            return
        saved = self.own / f"{self.size}_saved"
        shutil.rmtree(saved, ignore_errors=True)
        for name in ("fit", "serve"):
            yield from self.python(name, saved).items()

    def work(self, interface: str) -> Callable[[], Iterator[tuple[str, Finished]]] | None:
        """None if there is nothing to time. The giant file is given to the usual size's model."""
        if self.size == "giant":
            served = self.model == NO_MODEL or (self.workdir.exists() and not self.daily)
            return self.commands if served and interface == "command" else None
        return self.commands if interface == "command" else self.pythons


def read_rows(path: pathlib.Path) -> dict[Key, Finished]:
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {tuple(row[:4]): Finished(*row[4:]) for row in rows}


def measure(options: argparse.Namespace, path: pathlib.Path) -> int:
    """Adds the missing rows to a file, and returns the number of cases that failed."""
    done, failures = {key[:3] for key in read_rows(path)}, 0
    for size in options.sizes:
        if not (folder := options.folder / "inputs" / size).exists():
            (partial := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
            inputs.write(size, partial)
            partial.rename(folder)
        for model in options.models:
            case = Case(options.folder, model, size, options.epochs)
            for interface in options.interfaces:
                if (interface, model, size) in done or not (work := case.work(interface)):
                    continue
                try:
                    steps = dict(work())
                except ChildProcessError as error:
                    print(error, file=sys.stderr)
                    failures += 1
                    continue
                rows = [[interface, model, size, step, *x] for step, x in steps.items()]
                with path.open("a") as file:
                    file.writelines(json.dumps(row) + "\n" for row in rows)
                total = sum(x.seconds for x in steps.values())
                print(f"{model}, {size}, {interface}: {total:.0f} s", file=sys.stderr)
    return failures


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def table(rows: dict[Key, Finished], interface: str, models: Sequence[str], field: str) -> str:
    """One figure: a row for each model and a column for each step, with the sizes in a cell."""
    ours = {key[1:]: x for key, x in rows.items() if key[0] == interface and key[1] in models}
    steps = list(dict.fromkeys(step for _, _, step in ours if "--" not in step))

    def cell(model: str, step: str) -> str:
        values = [getattr(ours[key], field) for x in SIZES if (key := (model, x, step)) in ours]
        return " / ".join(f"{x:.{2 if x < 1 else 1 if x < 100 else 0}f}" for x in values)

    cells = [[model, *(cell(model, step) for step in steps)] for model in models]
    return markdown(["Model", *steps], [x for x in cells if any(x[1:])]) if steps else ""


def outgrown(rows: dict[Key, Finished], folder: pathlib.Path) -> Iterator[list[str]]:
    """The steps whose CPU time or memory grows, from usual to large, faster than their files."""
    for (interface, model, size, step), large in rows.items():
        if size != "large" or not (usual := rows.get((interface, model, "usual", step))):
            continue
        part = "train" if step in ("train", "fit") else "next" if "again" in step else "new"
        paths = [calls.tables(folder / x, part, model in DAILY_MODELS)[0] for x in ("usual", size)]
        before, after = (pathlib.Path(x).stat().st_size for x in paths)
        for field in ("cpu_seconds", "gigabytes"):
            small, big, floor = (getattr(x, field) for x in (usual, large, _NOISE))
            if big > max(small * after / before, floor):
                growth = f"{big / small:.1f}x", f"{after / before:.1f}x"
                yield [interface, model, step, field, *growth]


def report(rows: dict[Key, Finished], folder: pathlib.Path) -> Iterator[str]:
    yield f"Each cell is {' / '.join(x for x in SIZES if any(key[2] == x for key in rows))}."
    titles = {"seconds": "wall seconds", "cpu_seconds": "CPU seconds", "gigabytes": "peak GB"}
    for interface in INTERFACES:
        for field, title in titles.items():
            parts = [table(rows, interface, list(x), field) for x in (MODELS, DAILY_MODELS)]
            if parts := [x for x in (*parts, table(rows, interface, [NO_MODEL], field)) if x]:
                yield from (f"### {interface.capitalize()}, {title}", *parts)
    for flag in ("--help", "--bad_flag"):
        if times := [x.seconds for key, x in rows.items() if key[3].endswith(flag)]:
            yield f"{flag} answers in {min(times):.2f} to {max(times):.2f} s."
    if flagged := list(outgrown(rows, folder)):
        yield "### Growing faster than the input"
        yield markdown(["Interface", "Model", "Step", "Figure", "Growth", "Input's"], flagged)
    elif {"usual", "large"} <= {key[2] for key in rows}:
        yield "From usual to large, no step's CPU time or memory grows faster than its input."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = {"models": (NO_MODEL, *MODELS, *DAILY_MODELS), "sizes": SIZES}
    choices["interfaces"] = INTERFACES
    for name, every in choices.items():
        meaning = f"Some of {', '.join(every)}. All by default."
        parser.add_argument(f"--{name}", type=lambda x: x.split(","), default=every, help=meaning)
    parser.add_argument("--epochs", type=int, default=2, help="0 trains as long as by default.")
    parser.add_argument("--folder", type=pathlib.Path, default="runs/everything")
    options = parser.parse_args()
    for name, every in choices.items():
        if unknown := set(getattr(options, name)) - set(every):
            parser.error(f"--{name} has no {unknown.pop()}; choose from {', '.join(every)}")
    options.folder = options.folder.resolve() / f"epochs_{options.epochs}"
    path = options.folder / "rows.jsonl"
    failures = measure(options, path)
    print(*report(read_rows(path), options.folder / "inputs"), sep="\n\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
