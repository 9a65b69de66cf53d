"""What an item's fans like too."""
