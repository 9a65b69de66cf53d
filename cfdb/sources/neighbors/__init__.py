"""The item neighbors of what the asker liked last."""
