"""Upstream's benchmark_model as the engine on a device."""
