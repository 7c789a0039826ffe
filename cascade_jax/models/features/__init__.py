"""Features of a cascade at any age, and the examples that models of any age learn from."""
