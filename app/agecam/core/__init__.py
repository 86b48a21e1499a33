"""Data types, geometry and errors that every layer uses."""
