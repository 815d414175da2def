"""The jobs that people run every day, mostly on 8-bit photos, against the image libraries."""
