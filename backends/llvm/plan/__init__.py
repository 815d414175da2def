"""The native side of planning, which every target shares."""
