"""What several importers spell in the same way."""
