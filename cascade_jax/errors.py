"""The failures that users can put right."""


class UserError(ValueError):
    """Bad input or settings. Commands print the message alone, so it must name the way out."""


class Interrupted(Exception):
    """A signal stopped training after its state was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Stopped and saved. Run the same command again to resume.")
        self.signal_number = signal_number
