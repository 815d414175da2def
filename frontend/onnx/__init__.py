"""Importing ONNX models, and the two JSON forms that spell them."""

from resample_ir.frontend.onnx.importer import import_model

__all__ = ["import_model"]
