"""The values that a model is given: read from the user's files, or generated."""
