"""Score detection and tracking against ground truth: `python -m benchmarks.accuracy`."""
