"""The passes of stage `tile`: schedules and buffers."""
