"""TFLite Micro. It is a runtime with no fallback, and its own interpreter is asked."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import CPU, Backend
from delegatebench.backends.compiler import Compiler

from .compiler import compile_model
from .compiler.trials import installed_revision
from .options import notices
from .policy import MicroPolicy
from .rules import RULES

ENGINE = "tflite-micro"

BACKEND = Backend(
    name_of(__name__),
    "TFLite Micro",
    engines=("numpy", ENGINE),
    own_engine=ENGINE,
    compiler=Compiler(installed_revision, compile_model, RULES),
    policy=MicroPolicy(),
    fallback=CPU,
    notices=notices,
    only_when_named=True,
    integer_only=True,
)
