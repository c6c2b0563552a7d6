"""The flags, settings and logs of upstream's benchmark_model, in both directions."""
