"""LiteRT's own GPU accelerator. Its rules are not published, so its placement is only ever observed."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import Attachment, Backend

from .numerics import numerics
from .options import OPTIONS, sweep_axes

BACKEND = Backend(
    name_of(__name__),
    "LiteRT's GPU accelerator",
    engines=("litert",),
    options=OPTIONS,
    numerics=numerics,
    attachment=Attachment.ACCELERATOR,
    sweep_axes=sweep_axes,
)
