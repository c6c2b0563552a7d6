"""YNNPACK, LiteRT's experimental CPU delegate."""

import delegatebench.backends.ynnpack.rules  # noqa: F401
from delegatebench.backends.backend import LITERT_REVISION, Backend
from delegatebench.backends.ynnpack.options import OPTIONS, notices
from delegatebench.backends.ynnpack.policy import YnnpackPolicy
from delegatebench.backends.ynnpack.ruleset import RULES

BACKEND = Backend(
    name="ynnpack",
    title="YNNPACK",
    engines=("numpy", "litert"),
    revision=LITERT_REVISION,
    options=OPTIONS,
    rules=RULES,
    policy=YnnpackPolicy(),
    notices=notices,
)
