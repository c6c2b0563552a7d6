"""The user's own samples: finding them, their labels, and reading one at a time for a model."""
