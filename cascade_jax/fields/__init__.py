"""Config fields, by family of models."""
