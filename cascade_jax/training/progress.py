"""A progress bar on a terminal, and a plain line for each epoch elsewhere."""

import logging
import sys

from cascade_jax import _terminal
from cascade_jax.training.history import History

logger = logging.getLogger("cascade_jax")


class Progress:
    """Shows a run's history as it grows."""

    def __init__(self, history: History, *, max_steps: int, label: str, score_name: str) -> None:
        self._history, self._score_name = history, score_name
        self._prefix = f"[{label}] " if label else ""
        shown = sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)
        self._bar = _terminal.bar(
            total=max_steps, initial=history.step, desc=label, unit="step", disable=not shown
        )

    def stepped(self) -> None:
        """Call after training steps."""
        self._bar.update(self._history.step - self._bar.n)

    def validated(self) -> None:
        """Call after a validation."""
        point = self._history.curve[-1]
        scores = f"loss {point['train_loss']:.3f}"
        if (score := point["validation_msle"]) is not None:
            best = self._history.best["validation_msle"]
            scores += f", validation {self._score_name} {score:.3f} (best {best:.3f})"
        if not self._bar.disable:
            self._bar.set_postfix_str(f"epoch {point['epoch']:.2f}, {scores}")
        elif point["epoch"].is_integer():
            seconds = self._history.epoch_seconds[-1]
            logger.info(f"{self._prefix}Epoch {point['epoch']:.0f}: {scores}, {seconds:.2f} s")

    def close(self) -> None:
        """Ends the bar's line."""
        self._bar.close()
