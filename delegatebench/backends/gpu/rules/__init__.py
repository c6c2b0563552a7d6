"""ML Drift's rules, by op family. Importing a module declares its rules."""

from . import composites, elementwise, failures, layers, movement, operands, tensors, wrong_results  # noqa: F401
