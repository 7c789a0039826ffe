"""The one training path that all neural models share."""
