"""Hexagon's rules, by op family. Importing a module declares its rules."""

from . import layers, movement, tensors, versions  # noqa: F401
