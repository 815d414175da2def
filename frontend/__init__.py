"""Importers. Each states its framework's rules in the nodes that it makes."""
