"""Scores methods on held-out ratings, and searches the settings."""
