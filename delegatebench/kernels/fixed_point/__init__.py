"""TFLite's integer arithmetic, bit for bit."""
