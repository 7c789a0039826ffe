"""The PyTorch twin of the paper's model; the only package that imports torch."""
