"""Where the stories come from, and how they are split."""
