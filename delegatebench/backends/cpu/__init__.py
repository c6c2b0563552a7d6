"""No delegate: every node runs in a builtin kernel."""

from delegatebench.backends.backend import Backend

BACKEND = Backend("cpu", "CPU kernels", engines=("numpy", "litert", "tflite-runtime"), fallback="cpu")
