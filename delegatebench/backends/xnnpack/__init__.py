"""XNNPACK, LiteRT's default CPU delegate."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Attachment, Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import numerics, precision_notices
from .ops import RULES
from .options import OPTIONS, cache_file, notices, sweep_axes
from .policy import XnnpackPolicy

BACKEND = Backend(
    name_of(__name__),
    "XNNPACK",
    engines=("numpy", "litert", "tflite-runtime"),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=XnnpackPolicy(),
    fallback="cpu",
    numerics=numerics,
    notices=lambda model, options: (*notices(model, options), *precision_notices(model, options)),
    attachment=Attachment.LINKED,
    cache_file=cache_file,
    sweep_axes=sweep_axes,
)
