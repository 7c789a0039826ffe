"""Point processes, which model when each event comes: their likelihoods, fitting and simulation.

They know nothing of datasets or forecasts; `models.point_process` builds models from them.
"""
