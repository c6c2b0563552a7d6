"""Running models: one subject, every signature of a model, and two subjects against each other."""
