"""Whether two sets of outputs agree, and if not, from which node and why."""
