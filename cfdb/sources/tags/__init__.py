"""Reaches items with hardly any ratings through their tags."""
