"""Counts, means and biases: the stored totals plus the log."""
