"""From trained weights to text, and from text to a score."""
