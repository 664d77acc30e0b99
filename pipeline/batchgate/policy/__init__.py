"""The policy: its shape, its meaning and its digest."""
