"""Mirrors the application's own tables."""
