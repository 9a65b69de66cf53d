"""The read-only web pages of `cfdb dashboard`."""
