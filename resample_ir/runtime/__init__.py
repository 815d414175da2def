"""Running graphs: arguments, plans, memory and threads."""
