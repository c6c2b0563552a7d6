"""Importing these declares the rules."""

from . import failures, layers, movement, tensors  # noqa: F401
