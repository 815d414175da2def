"""What `bench` measures, and how it is shown."""
