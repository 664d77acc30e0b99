"""What a run leaves behind, and the ways to read it."""
