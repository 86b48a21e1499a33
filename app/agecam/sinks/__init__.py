"""Outputs of a run. Each sink has `write()` and `close()`."""
