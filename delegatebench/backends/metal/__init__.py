"""Apple GPUs, through the Metal delegate."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend
from delegatebench.backends.tflite_gpu import SHARED_RULES
from delegatebench.backends.tflite_gpu.policy import GpuPolicy

from .numerics import numerics
from .options import OPTIONS, notices

RULES = SHARED_RULES.under(name_of(__name__))

BACKEND = Backend(
    name_of(__name__),
    "Metal",
    engines=("numpy",),
    float_only=True,
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=GpuPolicy(RULES),
    numerics=numerics,
    notices=notices,
)
