"""Forecasts of how big a cascade will get."""
