"""YNNPACK's rules, by op family. Importing a module declares its rules."""

from . import attention, copies, elementwise, matmul, operands, windows  # noqa: F401
