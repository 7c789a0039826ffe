"""The failures that users can put right."""

# XLA, LightGBM and Python's threads have no type of error for it.
_NO_MEMORY = ("out of memory", "bad_alloc", "cannot allocate memory", "can't start new thread")


class UserError(ValueError):
    """Bad input or settings. Commands print the message alone, so it must name the way out."""


class Interrupted(Exception):
    """A signal stopped training after its state was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Stopped and saved. Run the same command again to resume.")
        self.signal_number = signal_number


def is_out_of_memory(error: Exception) -> bool:
    """Whether the host or a device ran out of memory."""
    return isinstance(error, MemoryError) or any(x in str(error).lower() for x in _NO_MEMORY)
