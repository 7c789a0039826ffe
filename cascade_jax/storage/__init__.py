"""What a run leaves on disk: the workdir, the archive of arrays in it, and older formats."""
