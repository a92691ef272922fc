"""Finished runs as one page, with its tables and figures beside it."""
