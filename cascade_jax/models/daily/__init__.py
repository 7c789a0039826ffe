"""Models of daily views under promotion."""
