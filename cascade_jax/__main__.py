"""`cascade-jax NAME ...` runs `python -m cascade_jax.NAME ...`."""

import difflib
import runpy
import sys

from cascade_jax import _terminal

COMMANDS = {
    "describe": "Summarise a file of events, and see how it is read.",
    "train": "Train a model and score it, or resume its training.",
    "predict": "Forecast cascades or daily views, with a trained model or with none.",
    "evaluate": "Score a trained model beside its baselines, and write a report.",
    "backtest": "Replay a history: which alerts would have been raised, and how early?",
    "whatif": "Ask a model of daily views what promotion would bring.",
    "simulate": "Write simulated reposts or daily views to try things on.",
    "pretrain": "Rebuild the packaged model from simulations.",
    "reproduce": "Make the tables and figures of Shang et al. (2021).",
    "parity": "Compare the paper's model with its PyTorch twin.",
}


def main() -> None:
    """Runs the command that the first argument names."""
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help", "help"):
        print("Forecasts how big a cascade will get.\n\ncascade-jax COMMAND [--flag=value ...]\n")
        print(_terminal.two_columns(COMMANDS))
        print("\n`cascade-jax COMMAND --help` lists a command's flags.")
    elif name in COMMANDS:
        runpy.run_module(f"cascade_jax.{name}", run_name="__main__")
    else:
        close = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(COMMANDS)}."
        _terminal.leave(2, f"Error: Unknown command {name!r}. {hint}")


if __name__ == "__main__":
    main()
