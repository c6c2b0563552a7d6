"""Writing a model in int8. It holds no policy on which layers are worth it, and runs nothing."""
