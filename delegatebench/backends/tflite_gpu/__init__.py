"""What TensorFlow Lite's GPU delegates share, as they do upstream in tflite/delegates/gpu/common.

It is no backend. Each delegate takes the whole predicate under its own name, or adopts single rules.
"""

from . import rules  # noqa: F401  Importing it declares the rules.
from .ops import RULES as SHARED_RULES

__all__ = ["SHARED_RULES"]
