"""Fake profiles, duplicate items and gray sheep."""
