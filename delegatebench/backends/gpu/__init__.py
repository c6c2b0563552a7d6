"""LiteRT's GPU accelerator, ML Drift. Its OpenCL, Metal, Vulkan and WebGPU back ends share these rules."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Attachment, Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import numerics
from .ops import RULES
from .options import OPTIONS, notices, sweep_axes
from .policy import AcceleratorPolicy
from .rules.host_faults import host_fault
from .rules.merges import is_merged_away

BACKEND = Backend(
    name_of(__name__),
    "LiteRT's GPU accelerator",
    engines=("numpy", "litert"),
    float_only=True,
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=AcceleratorPolicy(RULES),
    numerics=numerics,
    notices=notices,
    host_fault=host_fault,
    cannot_show=is_merged_away,
    attachment=Attachment.ACCELERATOR,
    sweep_axes=sweep_axes,
)
