"""Tables for the terminal."""

import statistics
from collections.abc import Sequence
from typing import Any

SETTINGS = {"past": "From the past alone", "promoted": "With future promotion given"}
FEW_TO_RANK = 20
AGE_HEADER = ("Age", "Windows", "Typical miss", "In 80% interval")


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
    if "settings" in metrics:
        return _daily_score_table(metrics)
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
    header = header if metrics["baselines"] else [*header[:2], ""]
    return "\n".join([format_table(header, rows), about, *other_scores(metrics)])


def band_tables(scores: dict[str, Any]) -> str:
    """The scores of cascades by age and by size, each table after an empty line."""
    header, text = ["Cascades", "MSLE", "CRPS", "In 80% interval", "Mean over truth"], ""
    for title, key in (("Age", "by_age"), ("Observed", "by_size")):
        if key in scores and "settings" not in scores:
            text += f"\n{format_table([title, *header], list(map(band_cells, scores[key])))}\n"
    return text


def band_cells(band: dict[str, Any]) -> list[str]:
    """A row of such a table."""
    share = band["mean_over_truth"]
    figures = f"{band['msle']:.3f}", f"{band['crps']:.3f}", f"{band['coverage']:.0%}"
    return [
        band["label"],
        f"{band['cascades']:,}",
        *figures,
        "" if share is None else f"{share:.2f}",
    ]


def other_scores(metrics: dict[str, Any]) -> list[str]:
    """Sentences on the other errors, and on any held-out likelihood and threshold."""
    errors, pearson = metrics["test_are"], metrics["test_pearson"]
    lines = [
        f"CRPS {metrics['crps']:.3f}; MALE {metrics['test_male']:.3f}"
        + ("" if pearson is None else f"; correlation of the logs {pearson:.3f}")
        + f". It finds {metrics['test_top_tenth']:.0%} of the tenth that grew most.",
        f"Error as a share of the final size (ARE): mean {errors['mean']:.3f}, "
        f"median {errors['median']:.3f}.",
    ]
    if errors := metrics.get("median_size_are"):
        lines[-1] += f" The training median's: {errors['mean']:.3f}, {errors['median']:.3f}."
    if count := metrics.get("test_unfinished"):
        lines.append(f"{count:,} are unfinished, and scored up to the age that they have reached.")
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
    if "settings" in (first := next(iter(runs.values()))):
        return _daily_sweep_table(runs)
    baselines = list(first["baselines"])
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


def _daily_score_table(scores: dict[str, Any]) -> str:
    """A table for each setting, for the terminal."""
    if not scores["test_windows"]:
        return "There are no scores: fewer than three windows leave none to hold out."
    name, parts = scores["model"], []
    for setting, found in scores["settings"].items():
        rows = []
        for other, own in found["models"].items():
            rows.append([other, f"{own['ape']:.2f}", f"{own['median_ape']:.2f}"])
            rows[-1] += [f"{own['median_are']:.0%}", ""]
            if other != name:
                low, high = own["difference_interval"]
                difference = found["models"][name]["ape"] - own["ape"]
                rows[-1][-1] = f"{difference:+.2f} ({low:+.2f} to {high:+.2f})"
        header = ["Model", "Mean APE", "Median", "Typical miss"]
        header.append(f"{name} minus this (95% interval)")
        parts.append(
            f"{SETTINGS[setting]}; the 80% intervals hold {found['coverage']:.0%}:\n"
            f"{format_table(header, rows)}\n"
        )
    rows = [age_cells(x) for x in scores["by_age"]]
    parts.append(f"By age, from the past alone:\n{format_table(AGE_HEADER, rows)}\n")
    count = scores["test_windows"]
    parts.append(f"APE is the error in percentile points among the {count:,} test windows.")
    if count < FEW_TO_RANK:
        parts.append("So few make it coarse: go by the typical miss.")
    if scores["window"] == 0 and scores["baselines"]:
        parts.append("A cold start has no last week, so last_week is the overall median.")
    return "\n".join(parts)


def age_cells(band: dict[str, Any]) -> list[str]:
    """A row under AGE_HEADER."""
    return [
        band["label"],
        f"{band['cascades']:,}",
        f"{band['median_are']:.0%}",
        f"{band['coverage']:.0%}",
    ]


def _daily_sweep_table(runs: dict[str, dict[str, Any]]) -> str:
    """A row for each run and setting, with the mean APE of the model and of its baselines."""
    baselines = list(next(iter(runs.values()))["baselines"])
    rows = [
        [name, setting, *(f"{found['models'][x]['ape']:.2f}" for x in (run["model"], *baselines))]
        for name, run in runs.items()
        for setting, found in run["settings"].items()
    ]
    return format_table(["Run", "Setting", "Mean APE", *baselines], rows)
