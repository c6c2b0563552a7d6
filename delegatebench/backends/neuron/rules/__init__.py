"""Neuron's rules, by op family. Importing a module declares its rules."""

from . import dtypes, layers, movement, versions  # noqa: F401
