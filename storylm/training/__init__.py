"""From token files to trained weights."""
