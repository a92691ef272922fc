"""Exports and the pool in FiftyOne, and the user's tags back from it."""
