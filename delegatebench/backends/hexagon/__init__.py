"""Qualcomm's Hexagon DSP, through the delegate that upstream has deprecated."""

from delegatebench.backends.backend import LITERT_REVISION, Backend
from delegatebench.backends.hexagon import layers, movement, tensors, versions  # noqa: F401  They add rules.
from delegatebench.backends.hexagon.numerics import HexagonNumerics
from delegatebench.backends.hexagon.ops import RULES
from delegatebench.backends.hexagon.options import OPTIONS, notices
from delegatebench.backends.hexagon.policy import HexagonPolicy

BACKEND = Backend(
    "hexagon",
    "Hexagon",
    engines=("numpy",),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=HexagonPolicy(),
    numerics=lambda model, options: HexagonNumerics(),
    notices=notices,
)
