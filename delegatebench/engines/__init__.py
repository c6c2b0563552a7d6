"""What executes a model on this host."""
