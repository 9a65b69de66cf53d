"""What votes on a list. Each folder is one source, and registry.py names them."""
