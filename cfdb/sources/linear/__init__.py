"""Learned item-to-item weights."""
