"""The commands for mirroring the application's own tables."""
