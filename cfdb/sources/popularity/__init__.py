"""How many like an item, and how well it is rated."""
