"""The shared rules, by op family. Importing a module declares its rules."""

from . import arity, elementwise, layers, movement, parsing, tensors  # noqa: F401
