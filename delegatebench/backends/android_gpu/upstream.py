"""The Android GPU delegate in upstream's flags, settings and logs. It is what those mean by "GPU"."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.upstream import Upstream, Values

from .options import PRIORITIES, precision_rank

_MOST = {"max_delegated_partitions": "partitioning.max_delegated_partitions"}
_BACKENDS = {"cl": "opencl", "gl": "opengl"}
_MAY_LOSE = "gpu_settings.is_precision_loss_allowed"
_PRIORITY_FIELDS = [f"gpu_settings.{name}" for name in PRIORITIES]
_AUTO = "GPU_PRIORITY_AUTO"
# These take the place of the delegate's own fields.
_SHARED_CACHE = {
    "compilation_caching_settings.cache_dir": "gpu_settings.cache_directory",
    "compilation_caching_settings.model_token": "gpu_settings.model_token",
}
_ALWAYS_QUANTIZED = "{} only adds a flag that is already on, so quantization stays on."


def _write_flags(flags: Values, options: OptionValues) -> None:
    if precision_rank(options) == 1:
        flags["gpu_precision_loss_allowed"] = False
    if options["inference_preference"] == "sustained_speed":
        flags["gpu_inference_for_sustained_speed"] = True
    for value, backend in _BACKENDS.items():
        if backend == options["force_backend"]:
            flags["gpu_backend"] = value


def _read_flags(flags: Values, notes: list[str]) -> Values:
    """As tflite/tools/delegates/gpu_delegate_provider.cc."""
    if not flags.pop("gpu_experimental_enable_quant", True):
        notes.append(_ALWAYS_QUANTIZED.format("--gpu_experimental_enable_quant"))
    values: Values = {"options.allow_precision_loss": flags.pop("gpu_precision_loss_allowed", True) or None}
    if flags.pop("gpu_inference_for_sustained_speed", False):
        values["options.inference_preference"] = "sustained_speed"
    if flags.get("gpu_backend") in _BACKENDS:
        values["options.force_backend"] = _BACKENDS[flags.pop("gpu_backend")]
    return values


def _write_settings(options: OptionValues) -> Values:
    """In settings a priority overrides the switch: the reverse of the delegate's own options."""
    if options["allow_precision_loss"] is None:
        return {}
    return {_MAY_LOSE: options["allow_precision_loss"], **dict.fromkeys(_PRIORITY_FIELDS, _AUTO)}


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    """As tflite/acceleration/configuration/gpu_plugin.cc."""
    if not fields.pop("gpu_settings.enable_quantized_inference", True):
        notes.append(_ALWAYS_QUANTIZED.format("enable_quantized_inference"))
    for shared, own in _SHARED_CACHE.items():
        if has_table and fields.get(shared):
            fields[own] = fields.pop(shared)
    may_lose = fields.pop(_MAY_LOSE, False)
    if fields.get(_PRIORITY_FIELDS[0], _AUTO) != _AUTO:
        return {}
    for field in _PRIORITY_FIELDS:
        fields.pop(field, None)
    return {"options.allow_precision_loss": may_lose or None}


UPSTREAM = Upstream(
    rank=7,
    switches=("use_gpu",),
    flags={
        **_MOST,
        "delegate_serialize_dir": "options.serialization_dir",
        "delegate_serialize_token": "options.model_token",
    },
    apps=("android",),
    write_flags=_write_flags,
    read_flags=_read_flags,
    delegate="GPU",
    tables=("gpu_settings",),
    fields={**_MOST, "gpu_settings.cache_directory": "options.serialization_dir"},
    write_settings=_write_settings,
    read_settings=_read_settings,
    log_names=("gpudelegate",),
)
