"""`import-log`: what a benchmark_model log from a device says, as a result."""
