"""What a person needs to decide about a run: its data, its failing rows, its differences and its page."""
