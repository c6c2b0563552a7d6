"""YNNPACK's rules, by op family. Importing a module declares its rules."""

from delegatebench.backends.ynnpack.rules import attention, copies, elementwise, matmul, operands, windows

__all__ = ["attention", "copies", "elementwise", "matmul", "operands", "windows"]
