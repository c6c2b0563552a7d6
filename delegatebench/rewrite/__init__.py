"""Graph rewrites, and the search for those that get more of a model delegated."""
