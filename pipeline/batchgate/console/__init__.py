"""The web console and its JSON API: a thin shell over the library and the scheduler."""
