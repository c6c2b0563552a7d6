"""XNNPACK's rules, by op family. Importing a module declares its rules."""

from delegatebench.backends.xnnpack.rules import (
    attention,
    copies,
    elementwise,
    failures,
    matmul,
    mediapipe,
    moe,
    operands,
    variables,
    weights,
    windows,
)

__all__ = [
    "attention",
    "copies",
    "elementwise",
    "failures",
    "matmul",
    "mediapipe",
    "moe",
    "operands",
    "variables",
    "weights",
    "windows",
]
