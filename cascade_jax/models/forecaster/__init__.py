"""The default model of cascades."""
