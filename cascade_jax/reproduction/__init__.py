"""The paper's experiments: which runs to make, and their tables, figures and report."""
