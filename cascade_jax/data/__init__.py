"""Files in, cascades out. Nothing here imports JAX."""
