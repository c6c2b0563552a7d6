"""MediaTek NPUs, through ChromiumOS's Neuron delegate. It takes every node that its rules accept."""

from delegatebench.backends.backend import Backend
from delegatebench.backends.neuron import dtypes, layers, movement, versions  # noqa: F401  They add rules.
from delegatebench.backends.neuron.caveats import notices
from delegatebench.backends.neuron.numerics import numerics
from delegatebench.backends.neuron.ops import REVISION, RULES
from delegatebench.backends.neuron.options import OPTIONS

BACKEND = Backend(
    "neuron",
    "MediaTek Neuron",
    engines=("numpy", "litert"),
    revision=REVISION,
    options=OPTIONS,
    rules=RULES,
    numerics=numerics,
    notices=notices,
)
