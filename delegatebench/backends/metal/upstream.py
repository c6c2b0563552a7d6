"""Metal in upstream's flags, settings and logs."""

from delegatebench.backends.upstream import Upstream, Values


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    if has_table:
        return {}
    notes.append("Without a gpu_settings block, Metal turns quantization off.")
    return {"options.enable_quantization": False}


UPSTREAM = Upstream(
    rank=3,
    switches=("use_gpu",),
    flags={
        "gpu_precision_loss_allowed": "options.allow_precision_loss",
        "gpu_experimental_enable_quant": "options.enable_quantization",
        "gpu_wait_type": "options.wait_type",
    },
    telltales=("gpu_wait_type",),
    apps=("ios",),
    flags_note="adb does not reach Apple devices. Give these flags to upstream's iOS benchmark app.",
    delegate="GPU",
    tables=("gpu_settings",),
    fields={
        "gpu_settings.is_precision_loss_allowed": "options.allow_precision_loss",
        "gpu_settings.enable_quantized_inference": "options.enable_quantization",
    },
    read_settings=_read_settings,
    log_names=("metal",),
    announcement="Created TensorFlow Lite delegate for Metal",
)
