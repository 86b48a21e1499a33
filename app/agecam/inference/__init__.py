"""Model files and their execution: registry, metadata, ONNX Runtime sessions and CUDA."""
