"""The engine that runs our own kernels."""
