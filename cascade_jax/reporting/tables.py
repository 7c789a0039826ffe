"""Tables for the terminal."""

import statistics
from collections.abc import Sequence
from typing import Any


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligns the first column to the left and the others to the right."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]).rstrip()
        for first, *rest in lines
    )


def score_table(metrics: dict[str, Any]) -> str:
    """A run's test MSLE beside its baselines'."""
    rows = [[metrics["model"], f"{metrics['test_msle']:.3f}", ""]]
    for name, score in metrics["baselines"].items():
        low, high = metrics["difference_intervals"][name]
        if name != metrics["model"]:
            difference = f"{metrics['test_msle'] - score:+.3f} ({low:+.3f} to {high:+.3f})"
            rows.append([name, f"{score:.3f}", difference])
    header = ["Model", "Test MSLE", f"{metrics['model']} minus this (95% interval)"]
    about = (
        f"{metrics['test_cascades']:,} test cascades; {metrics['zero_share']:.0%} of their labels "
        f"are zero. The 80% intervals hold {metrics['coverage']:.0%}."
    )
    return "\n".join([format_table(header, rows), about, *other_scores(metrics)])


def other_scores(metrics: dict[str, Any]) -> list[str]:
    """Sentences on the relative error, and on any held-out likelihood and threshold."""
    lines = []
    if errors := metrics.get("test_are"):
        lines.append(
            f"Error as a share of the final size (ARE): mean {errors['mean']:.3f}, "
            f"median {errors['median']:.3f}."
        )
    if errors := metrics.get("median_size_are"):
        lines[-1] += f" The training median's: {errors['mean']:.3f}, {errors['median']:.3f}."
    if (held_out := metrics.get("held_out")) and held_out["events"]:
        lines.append(
            f"Negative log-likelihood of the {held_out['events']:,} events after the window: "
            f"{held_out['nll_per_event']:.3f} each."
        )
    if task := metrics.get("threshold"):
        moment = f"after {task['observed']:,} events" if task["observed"] else "at the window"
        lines.append(
            f"Will it reach {task['threshold']}? Asked of {task['cascades']:,} cascades {moment}: "
            f"accuracy {task['accuracy']:.1%}, against {task['majority_accuracy']:.1%} for the "
            f"commoner answer. {task['reached_share']:.0%} do; Brier score {task['brier']:.3f}."
        )
    return lines


def sweep_table(runs: dict[str, dict[str, Any]]) -> str:
    """A row for each run's metrics, then their mean and standard deviation."""
    baselines = list(next(iter(runs.values()))["baselines"])
    figures = {
        name: [x["validation_msle"], x["test_msle"], *x["baselines"].values(), x["zero_share"]]
        for name, x in runs.items()
    }
    columns = list(zip(*figures.values(), strict=True))
    if len(runs) > 1:
        figures["mean"] = [statistics.mean(column) for column in columns]
        figures["standard deviation"] = [statistics.stdev(column) for column in columns]
    rows = [
        [name, *(f"{s:.3f}" for s in row[:-1]), f"{row[-1]:.0%}"] for name, row in figures.items()
    ]
    return format_table(["Run", "Validation MSLE", "Test MSLE", *baselines, "Zero labels"], rows)
