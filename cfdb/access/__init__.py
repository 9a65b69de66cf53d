"""Access levels, and the calls for a role that end users reach."""
