"""The checks, one file per family, and the verdict that they add up to."""
