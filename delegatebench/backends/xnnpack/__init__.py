"""XNNPACK, LiteRT's default CPU delegate."""

import delegatebench.backends.xnnpack.rules  # noqa: F401
from delegatebench.backends.backend import LITERT_REVISION, Backend
from delegatebench.backends.xnnpack.numerics import numerics, precision_notices
from delegatebench.backends.xnnpack.options import OPTIONS, notices
from delegatebench.backends.xnnpack.policy import XnnpackPolicy
from delegatebench.backends.xnnpack.ruleset import RULES

BACKEND = Backend(
    name="xnnpack",
    title="XNNPACK",
    engines=("numpy", "litert", "tflite-runtime"),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=XnnpackPolicy(),
    fallback="cpu",
    numerics=numerics,
    notices=lambda model, options: (*notices(model, options), *precision_notices(model, options)),
)
