"""Qualcomm's Hexagon DSP, through the delegate that upstream has deprecated."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend, Lifecycle

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import HexagonNumerics
from .ops import RULES
from .options import OPTIONS, notices
from .policy import HexagonPolicy

BACKEND = Backend(
    name_of(__name__),
    "Hexagon",
    engines=("numpy",),
    integer_only=True,
    revision=LITERT_REVISION,
    lifecycle=Lifecycle.DEPRECATED,
    options=OPTIONS,
    rules=RULES,
    policy=HexagonPolicy(),
    numerics=lambda model, options: HexagonNumerics(),
    notices=notices,
)
