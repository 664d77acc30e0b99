"""Copies of the live publication in other systems. Each gets only what was committed."""
