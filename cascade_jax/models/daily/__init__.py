"""The models of daily series."""
