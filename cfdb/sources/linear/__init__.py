"""Learned item-to-item weights, and the blend that is chosen with them."""
