"""The exact top-k search over all users or items."""
