"""Point processes: likelihoods, fitting and simulation."""
