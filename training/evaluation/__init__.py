"""Scores, tables and figures for the model card and the papers."""
