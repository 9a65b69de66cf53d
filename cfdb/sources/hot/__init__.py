"""What is being liked now."""
