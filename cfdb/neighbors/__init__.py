"""The neighbor lists of users and items, and the kernel that computes them all at once."""
