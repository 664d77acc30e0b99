"""`append` and `merge`: where a run starts, which of its rows are new, and what it would commit."""
