"""Calibration, the predictive distribution and scores: arrays in, numbers out."""
