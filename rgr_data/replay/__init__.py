"""From an image source and detectors to a replay export."""
