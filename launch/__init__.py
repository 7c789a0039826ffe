"""Runs `python -m cascade_jax.train` on rented machines. Needs only the standard library."""
