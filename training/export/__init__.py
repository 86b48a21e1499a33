"""Calibration, and conversion between checkpoints and ONNX model files."""
