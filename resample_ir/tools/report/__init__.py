"""A compiled module as one HTML page, which needs no network and no other file."""

from resample_ir.tools.report.page import html_report

__all__ = ["html_report"]
