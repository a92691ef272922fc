"""A sequence of tasks, learned by one or more methods."""
