"""Eq. 1-5 of the paper, as pure functions from boxes to verdicts."""
