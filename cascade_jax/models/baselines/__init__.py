"""The models to beat: a constant, boosted trees, and the paper's three baselines."""
