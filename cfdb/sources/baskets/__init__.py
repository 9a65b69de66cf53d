"""What goes into the same basket."""
