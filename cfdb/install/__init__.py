"""Renders the SQL for a schema, and creates, upgrades and removes it."""
