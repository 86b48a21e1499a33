"""Age and gender classification."""
