"""`accuracy`: a model against the one that it was quantized from."""
