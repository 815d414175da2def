"""Running a model of which some regions stay with its framework."""
