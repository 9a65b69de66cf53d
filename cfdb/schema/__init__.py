"""What the database holds: the public tables, the settings and the schema's name and version."""
