"""One module for each family of rewrites."""
