"""What the asker is looking at."""
