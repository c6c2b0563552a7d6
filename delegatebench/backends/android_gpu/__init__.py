"""The classic Android GPU delegate, TfLiteGpuDelegateV2, on OpenCL or OpenGL."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Backend

from .numerics import numerics
from .options import OPTIONS, notices
from .policy import AndroidGpuPolicy
from .rules import RULES

BACKEND = Backend(
    name_of(__name__),
    "Android GPU delegate",
    engines=("numpy",),
    float_only=True,
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=AndroidGpuPolicy(RULES),
    numerics=numerics,
    notices=notices,
)
