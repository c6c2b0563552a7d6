"""`diff`: whether a delegate changes the outputs, from which node, and why."""
