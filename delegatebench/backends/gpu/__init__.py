"""LiteRT's own GPU accelerator. Its rules are not published, so its placement is only ever observed."""

from delegatebench.backends.backend import Backend

from .numerics import numerics
from .options import OPTIONS

BACKEND = Backend("gpu", "LiteRT's GPU accelerator", engines=("litert",), options=OPTIONS, numerics=numerics)
