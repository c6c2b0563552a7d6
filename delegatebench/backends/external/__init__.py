"""Any delegate library, by the external or the stable ABI. Its placement is only ever observed."""

from delegatebench.backends.backend import Backend

from .options import OPTIONS

BACKEND = Backend("external", "a delegate library", engines=("litert", "tflite-runtime"), options=OPTIONS)
