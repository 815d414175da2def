"""The two JSON forms that spell an ONNX model."""
