"""Cutting a graph into our regions and those of its framework."""
