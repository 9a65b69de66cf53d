"""The item neighbors of what the asker disliked."""
