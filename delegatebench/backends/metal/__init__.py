"""Apple GPUs, through the Metal delegate."""

from delegatebench.backends.backend import LITERT_REVISION, Backend
from delegatebench.backends.metal import arity, elementwise, layers, movement, parsing, tensors  # noqa: F401
from delegatebench.backends.metal.numerics import MetalNumerics
from delegatebench.backends.metal.ops import RULES
from delegatebench.backends.metal.options import OPTIONS, notices
from delegatebench.backends.metal.policy import MetalPolicy

BACKEND = Backend(
    "metal",
    "Metal",
    engines=("numpy",),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=MetalPolicy(),
    numerics=MetalNumerics,
    notices=notices,
)
