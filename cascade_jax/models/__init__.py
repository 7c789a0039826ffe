"""The models and their layers. Nothing here reads users' files."""
