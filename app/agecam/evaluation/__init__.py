"""Scoring of models on labeled images: label lists, predictions, metrics and reports."""
