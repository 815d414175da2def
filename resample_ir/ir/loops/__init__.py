"""The low-level IR: loop nests, their schedules, and the targets that they run on."""
