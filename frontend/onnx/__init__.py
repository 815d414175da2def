"""Importing ONNX models."""

from resample_ir.frontend.onnx.importer import import_model

__all__ = ["import_model"]
