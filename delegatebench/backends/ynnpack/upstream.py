"""YNNPACK in upstream's flags and logs. The settings have no entry for it."""

from delegatebench.backends.upstream import Upstream

from .options import OPTIONS

UPSTREAM = Upstream(
    rank=5,
    switches=("use_ynnpack",),
    flags={f"ynnpack_{option.name}": f"options.{option.name}" for option in OPTIONS},
    flag_prefix="ynnpack_",
    is_optional=True,
    log_names=("ynnpack",),
)
