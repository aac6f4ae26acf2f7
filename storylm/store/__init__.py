"""What stays on disk: FROZEN.txt, run folders and checkpoints."""
