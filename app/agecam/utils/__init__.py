"""Utilities that have no knowledge of faces."""
