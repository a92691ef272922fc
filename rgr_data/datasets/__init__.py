"""The in-memory dataset, its readers and its writer."""
