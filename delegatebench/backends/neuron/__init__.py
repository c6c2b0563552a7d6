"""MediaTek NPUs, through ChromiumOS's Neuron delegate. It takes every node that its rules accept."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import Attachment, Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .numerics import numerics
from .ops import REVISION, RULES
from .options import OPTIONS, cache_file, notices

BACKEND = Backend(
    name_of(__name__),
    "MediaTek Neuron",
    engines=("numpy", "litert"),
    revision=REVISION,
    options=OPTIONS,
    rules=RULES,
    numerics=numerics,
    notices=notices,
    attachment=Attachment.LIBRARY,
    takes_every_option=True,
    cache_file=cache_file,
)
