"""`sweep`: variants of one config, ranked by interleaved timing."""
