"""No delegate: every node runs in a builtin kernel."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import Backend

BACKEND = Backend(
    name_of(__name__), "CPU kernels", engines=("numpy", "litert", "tflite-runtime"), fallback="cpu"
)
