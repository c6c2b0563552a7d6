"""Qualcomm's NPUs, through LiteRT's QNN compiler plugin. Without the SDK, its rules stand in."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend

from . import rules  # noqa: F401  Importing it declares the rules.
from .compiler import COMPILER
from .compiler.tool import SDK, idle_options
from .numerics import numerics
from .ops import RULES
from .options import OPTIONS
from .policy import PluginPolicy

BACKEND = Backend(
    name_of(__name__),
    "Qualcomm's QNN plugin",
    engines=("numpy",),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    compiler=COMPILER,
    sdk=SDK,
    notices=idle_options,
    policy=PluginPolicy(),
    numerics=numerics,
    narrowed_by="Qualcomm's SDK",
)
