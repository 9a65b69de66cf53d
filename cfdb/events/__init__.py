"""Events: logging them, what they are worth, and the ratings that they imply."""
