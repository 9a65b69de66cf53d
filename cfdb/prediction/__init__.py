"""Predicted ratings: biases, factors and neighbors."""
