"""MediaTek NPUs, through ChromiumOS's Neuron delegate. It takes every node that its rules accept."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import numerics
from .ops import REVISION, RULES
from .options import OPTIONS, notices

BACKEND = Backend(
    name_of(__name__),
    "MediaTek Neuron",
    engines=("numpy", "litert"),
    revision=REVISION,
    options=OPTIONS,
    rules=RULES,
    numerics=numerics,
    notices=notices,
)
