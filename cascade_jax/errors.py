"""The failures that users can put right."""


class UserError(ValueError):
    """Bad input or settings. Commands print the message alone, so it must name the way out."""
