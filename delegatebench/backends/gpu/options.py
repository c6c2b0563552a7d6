"""The options of LiteRT's GPU accelerator."""

from typing import Any, Literal

from delegatebench.backends.options import Effect, Option, OptionValues, Where

# Each in the order of upstream's enum, which counts from 0.
Precision = Literal["default", "fp16", "fp32", "fp16_with_fp32_accum"]
WaitType = Literal["default", "passive", "active", "do_not_wait"]

OPTIONS = (
    Option(
        "precision",
        Precision,
        "default",
        "LiteRtDelegatePrecision",
        "The type that float nodes compute in. The default is fp16.",
        (Effect.NUMERICS,),
        (Where.LITERT,),
        prefixes=("kLiteRtDelegatePrecision",),
    ),
    Option(
        "wait_type",
        WaitType,
        "default",
        "LiteRtGpuWaitType",
        "How a run waits for the GPU. Latency always lasts until the outputs are read.",
        (Effect.SCHEDULING,),
        (Where.LITERT,),
        prefixes=("kLiteRtGpuWaitType",),
    ),
)


def sweep_axes(options: OptionValues, is_float: bool) -> dict[str, dict[str, Any]]:
    """The GPU computes quantized nodes in float too, so its precision matters to every model."""
    return {"precision": {f"options.precision={value}": value for value in ("fp32", "fp16")}}
