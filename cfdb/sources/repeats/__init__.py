"""What the asker has had before."""
