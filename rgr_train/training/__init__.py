"""One training: from exports and a starting point to a checkpoint."""
