"""SavedModel, LiteRT and ONNX: writing each, and running it in its own runtime."""
