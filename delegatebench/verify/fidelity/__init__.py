"""How faithful one model is to another: on the same samples, at the outputs, and layer by layer."""
