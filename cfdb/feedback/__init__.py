"""Ratings and the catalog: writing, merging and erasing them, and reading them into arrays."""
