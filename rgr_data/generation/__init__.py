"""Prompts, image sources, and the pool that keeps what they draw."""
