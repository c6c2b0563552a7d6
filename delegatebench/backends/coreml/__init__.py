"""Apple's Neural Engine, through the Core ML delegate."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend, Lifecycle

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import numerics
from .ops import RULES
from .options import OPTIONS, notices
from .policy import CoreMlPolicy

BACKEND = Backend(
    name_of(__name__),
    "Core ML",
    engines=("numpy",),
    revision=LITERT_REVISION,
    lifecycle=Lifecycle.EXPERIMENTAL,
    float_only=True,
    options=OPTIONS,
    rules=RULES,
    policy=CoreMlPolicy(RULES),
    numerics=numerics,
    notices=notices,
)
