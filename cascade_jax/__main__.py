"""`cascade-jax NAME ...` runs `python -m cascade_jax.NAME ...`."""

import runpy
import sys

COMMANDS = ("describe", "train", "predict", "evaluate", "whatif", "simulate", "reproduce", "parity")


def main() -> None:
    """Runs the command that the first argument names."""
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if name not in COMMANDS:
        print(f"Usage: cascade-jax {{{','.join(COMMANDS)}}} [--help] [FLAGS]")
        sys.exit(0 if name in ("-h", "--help") else 2)
    runpy.run_module(f"cascade_jax.{name}", run_name="__main__")


if __name__ == "__main__":
    main()
