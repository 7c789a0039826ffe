"""RNN-MAS, the default model of daily series."""
