"""The commands for granting access and exporting."""
