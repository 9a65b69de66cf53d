"""How well each item sells."""
