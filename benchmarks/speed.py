"""The paper's model beside its PyTorch twin: same data, same batches, float32, one run.

python -m benchmarks.speed [epoch weibo predict command sweep scaling large_batch] [--eager]

Both use the GPU if JAX does. Run it on a quiet machine.
"""

import argparse
import dataclasses
import functools
import itertools
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator

import jax
import torch

from benchmarks.timing import Finished, run_module, seconds
from cascade_jax import runtime, settings
from cascade_jax._threads import cores
from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.models.paper import PaperModel
from cascade_jax.reference.training import Tuning, TwinTrainer
from cascade_jax.reporting.tables import format_table
from cascade_jax.training import loop

type Row = tuple[str, float, float, str]  # What was timed, our seconds, the other side's, a remark.
TEN_EPOCHS = {"train.max_epochs": 10, "train.patience": 10}


@dataclasses.dataclass(frozen=True)
class TwinSettings:
    optimizer: str
    threads: int
    tuning: Tuning

    def trainer(self, name: str, batch_size: int) -> TwinTrainer:
        torch.set_num_threads(self.threads)
        fields = {"train.embedding_optimizer": self.optimizer, "train.batch_size": batch_size}
        return TwinTrainer(settings.read(name, fields), dataset(name), self.tuning)

    def __str__(self) -> str:
        compiled = ", compiled" if self.tuning.compiled else ""
        return f"{self.optimizer} Adam, {self.threads} thread(s){compiled}"


@functools.cache
def dataset(name: str) -> Dataset:
    return load_dataset(settings.read(name))


def twin_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def thread_counts() -> list[int]:
    return sorted({1, min(4, cores()), cores()})


@functools.cache
def best_twin(name: str, batch_size: int, try_compiling: bool) -> TwinSettings:
    """Tries every setting of the twin on a stretch of an epoch."""
    times = {}
    for optimizer, threads, compiled in itertools.product(
        ["sparse", "dense"], thread_counts(), [False, True][: 1 + try_compiling]
    ):
        choice = TwinSettings(optimizer, threads, Tuning(device=twin_device(), compiled=compiled))
        trainer = choice.trainer(name, batch_size)
        rows, batches = trainer.plan(0)
        probe = functools.partial(trainer.train_steps, rows)
        time = min(seconds(functools.partial(probe, batches[:4])) for _ in range(3)) / 4
        if time < 3 * min(times.values(), default=time):  # Still in the running.
            time = min(seconds(functools.partial(probe, batches[:60])) for _ in range(3))
            time /= len(batches[:60])
        times[choice] = time
        print(f"  twin on {name}, {choice}: {1000 * time:.1f} ms a step", flush=True)
    return min(times, key=times.__getitem__)


def our_epoch(name: str, fields: dict[str, int]) -> Callable[[int], object]:
    """Returns a function that trains one epoch, with compilation behind it."""
    config = settings.read(name, fields)
    data = load_dataset(config)
    model = PaperModel.initial(config, data.train)
    trainer = loop.Trainer(model.task(data), model.weights, config, loop.Run())

    def epoch(number: int) -> object:
        return list(trainer.steps(*trainer.plan(number)))

    epoch(0)
    return epoch


def epochs(name: str, batch_size: int, repeats: int, try_compiling: bool) -> Iterator[Row]:
    """The two sides take turns, so that both meet the same noise."""
    choice = best_twin(name, batch_size, try_compiling)
    twin, ours = choice.trainer(name, batch_size), our_epoch(name, {"train.batch_size": batch_size})
    rows, batches = twin.plan(0)
    twin.train_steps(rows, batches[:60])
    pairs = [
        (seconds(lambda n=n: ours(n)), seconds(lambda n=n: twin.train_steps(*twin.plan(n))))
        for n in range(1, repeats + 1)
    ]
    medians = map(statistics.median, zip(*pairs, strict=True))
    yield f"Epoch of {name}, batch {batch_size}", *medians, str(choice)


def predictions(name: str) -> Iterator[Row]:
    config, cascades = settings.read(name), dataset(name).train
    model = PaperModel.initial(config, cascades)
    twin = TwinTrainer(config, dataset(name), Tuning(device=twin_device()))
    times = {}
    for threads, size in itertools.product(thread_counts(), [64, 256, 1024, 4096]):
        torch.set_num_threads(threads)
        twin.tuning = dataclasses.replace(twin.tuning, prediction_batch_size=size)
        times[threads, size] = seconds(lambda: twin.predict(cascades))
    threads, size = min(times, key=times.__getitem__)
    torch.set_num_threads(threads)
    twin.tuning = dataclasses.replace(twin.tuning, prediction_batch_size=size)
    model.predict(cascades)
    pairs = [[seconds(lambda s=s: s.predict(cascades)) for s in (model, twin)] for _ in range(3)]
    medians = map(statistics.median, zip(*pairs, strict=True))
    yield f"Predict {len(cascades):,} of {name}", *medians, f"batch {size}, {threads} thread(s)"


def train_command(name: str, fields: dict[str, object], *flags: str, cache: str) -> Finished:
    overrides = [f"--config.{field}={value}" for field, value in fields.items()]
    with tempfile.TemporaryDirectory() as workdir:
        flags = (f"--config={name}", f"--workdir={workdir}", *overrides, *flags)
        return run_module("cascade_jax.train", *flags, JAX_COMPILATION_CACHE_DIR=cache)


def whole_command() -> Iterator[Row]:
    choice = best_twin("hepph", 16, False)  # torch.compile costs more than ten epochs gain.
    fields = json.dumps(TEN_EPOCHS | {"train.embedding_optimizer": choice.optimizer})
    tuning = json.dumps({"device": twin_device(), "prediction_batch_size": 256})
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (train_command("hepph", TEN_EPOCHS, cache=cache)[0] for _ in range(2))
            arguments = ("hepph", fields, tuning, choice.threads, f"{cache}/twin.pt")
            runs.append((cold, warm, run_module("benchmarks.twin_command", *arguments).seconds))
    cold, warm, twin = map(statistics.median, zip(*runs, strict=True))
    yield "Ten epochs from process start, empty cache", cold, twin, str(choice)
    yield "Ten epochs from process start, warm cache", warm, twin, str(choice)


def sweeps() -> Iterator[Row]:
    for field, values in {"seed": range(5), "model.pool_ratio": [0.5, 0.6, 0.7, 0.8, 0.9]}.items():
        with tempfile.TemporaryDirectory() as cache:
            flag = f"--sweep={field}={','.join(map(str, values))}"
            train_command("hepph", {"train.max_epochs": 1}, flag, cache=cache)
            together = train_command("hepph", TEN_EPOCHS, flag, cache=cache)[0]
            alone = [
                train_command("hepph", TEN_EPOCHS | {field: v}, cache=cache)[0] for v in values
            ]
        yield f"Five values of {field}, together", together, sum(alone), "ours, one after another"


def scaling() -> Iterator[Row]:
    """A tenth of the Weibo size, beside all of it."""
    tenth = {"data.simulation.cascades": 6060, "data.simulation.users": 260_000}
    with tempfile.TemporaryDirectory() as cache:
        (small, _, small_memory), (full, _, full_memory) = (
            train_command("weibo_sized", {"train.max_epochs": 3} | size, cache=cache)
            for size in (tenth, {})
        )
    remark = f"ours at full size; {small_memory:.2f} and {full_memory:.2f} GB"
    yield "Three epochs at a tenth of weibo_sized", small, full, remark
    few, many = (our_epoch("weibo_sized", tenth), our_epoch("weibo_sized", {}))
    yield (
        "Epoch of a tenth of weibo_sized",
        seconds(lambda: few(1)),
        seconds(lambda: many(1)),
        "ours at full size",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="All by default.")
    parser.add_argument("--eager", action="store_true", help="Leave out torch.compile.")
    options = parser.parse_args()
    parts = {
        "epoch": lambda: epochs("hepph", 16, 5, not options.eager),
        "weibo": lambda: epochs("weibo_sized", 16, 3, not options.eager),
        "large_batch": lambda: epochs("hepph", 512, 5, not options.eager),
        "predict": lambda: itertools.chain(predictions("hepph"), predictions("weibo_sized")),
        "command": whole_command,
        "sweep": sweeps,
        "scaling": scaling,
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(parts)}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    runtime.configure()
    rows = [
        [what, f"{ours:.2f}", f"{other:.2f}", f"{other / ours:.1f}x", remark]
        for part in options.parts or parts
        for what, ours, other, remark in parts[part]()
    ]
    print(f"jax {jax.__version__}, torch {torch.__version__}, {jax.devices()[0].device_kind}")
    print(format_table(["Seconds", "Ours", "Other", "Ratio", "The other side"], rows))


if __name__ == "__main__":
    main()
