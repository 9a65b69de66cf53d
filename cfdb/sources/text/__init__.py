"""Titles, descriptions and tags."""
