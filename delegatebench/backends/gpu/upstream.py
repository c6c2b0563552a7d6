"""LiteRT's GPU accelerator in upstream's flags, settings and logs."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.upstream import Upstream, Values

_PRECISION_LOSS, _PRIORITY = "gpu_settings.is_precision_loss_allowed", "gpu_settings.inference_priority1"
_PRECISION = "gpu-precision"  # Only LiteRT's own benchmark_model has it.
_GPU_ALONE = "require_full_delegation"  # With it, that program does not ask for the CPU.
_MAX_PRECISION = "GPU_PRIORITY_MAX_PRECISION"


def _write_flags(flags: Values, options: OptionValues) -> None:
    """Written even for the default, so that the command reads back as this backend."""
    flags[_PRECISION] = options["precision"] if options["precision"] in ("fp16", "fp32") else "auto"
    if not options["cpu_fallback"]:
        flags[_GPU_ALONE] = True


def _read_flags(flags: Values, notes: list[str]) -> Values:
    precision = None if flags.pop("gpu_precision_loss_allowed", True) else "fp32"
    precision = flags.pop(_PRECISION, precision)
    return {
        "options.precision": precision,
        "options.wait_type": flags.pop("gpu_wait_type", None),
        "options.cpu_fallback": not flags.pop(_GPU_ALONE, False),
    }


def _write_settings(options: OptionValues) -> Values:
    is_exact = options["precision"] == "fp32"
    priority = _MAX_PRECISION if is_exact else "GPU_PRIORITY_MIN_LATENCY"
    return {_PRECISION_LOSS: not is_exact, _PRIORITY: priority}


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    may_lose, priority = fields.pop(_PRECISION_LOSS, False), fields.pop(_PRIORITY, "GPU_PRIORITY_AUTO")
    is_exact = not may_lose if priority == "GPU_PRIORITY_AUTO" else priority == _MAX_PRECISION
    return {"options.precision": "fp32" if is_exact else None}


UPSTREAM = Upstream(
    rank=6,
    switches=("use_gpu",),
    litert_flags={_PRECISION: "options.precision"},
    telltales=(_PRECISION,),
    flags_note="This is for LiteRT's own benchmark_model. In TFLite's, --use_gpu is another delegate.",
    settings_note="Upstream's settings load the classic GPU delegate, never LiteRT's accelerator.",
    flag_prefix="gpu",
    write_flags=_write_flags,
    read_flags=_read_flags,
    delegate="GPU",
    tables=("gpu_settings",),
    write_settings=_write_settings,
    read_settings=_read_settings,
    log_names=("litert_", "gpu"),
    kernel="LITERT_GPU",
)
