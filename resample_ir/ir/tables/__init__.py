"""Tap tables, and the recipes that they are built from."""
