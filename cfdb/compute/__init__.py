"""The bulk arithmetic: arrays in, arrays out, and never a connection."""
