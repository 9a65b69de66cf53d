"""The commands for finding duplicates, fake profiles and gray sheep."""
