"""Arm's Ethos-U NPUs. Arm's own compiler, Vela, decides the placement."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import CPU, Backend
from delegatebench.backends.compiler import Compiler

from .compiler import compile_model
from .compiler.vela import installed_revision
from .options import OPTIONS
from .rules import RULES

BACKEND = Backend(
    name_of(__name__),
    "Arm Ethos-U",
    engines=("numpy",),
    integer_only=True,
    options=OPTIONS,
    compiler=Compiler(installed_revision, compile_model, RULES),
    fallback=CPU,  # TensorFlow Lite Micro has no XNNPACK.
    only_when_named=True,
)
