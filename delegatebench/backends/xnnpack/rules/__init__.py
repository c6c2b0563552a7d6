"""XNNPACK's rules, by op family. Importing a module declares its rules."""

from . import (  # noqa: F401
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
    wrong_results,
)
