"""The commands for scoring the methods and searching the settings."""
