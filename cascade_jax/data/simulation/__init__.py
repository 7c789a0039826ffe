"""Simulated reposts and videos, for the demo and the tests."""
