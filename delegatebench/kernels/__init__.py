"""numpy kernels, one module per op family."""
