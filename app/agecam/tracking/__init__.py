"""Face tracking across frames."""
