"""Apple GPUs, through the Metal delegate."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import MetalNumerics
from .ops import RULES
from .options import OPTIONS, notices
from .policy import MetalPolicy

BACKEND = Backend(
    name_of(__name__),
    "Metal",
    engines=("numpy",),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=MetalPolicy(),
    numerics=MetalNumerics,
    notices=notices,
)
