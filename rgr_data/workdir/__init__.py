"""The work folder: content keys, atomic writes and steps that are built once."""
