"""Metal's options, and the limits of its prediction."""

import platform
from collections.abc import Iterator
from typing import Literal

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model
from delegatebench.notices import Notice

_NAME = name_of(__name__)
OPTIONS = (
    Option(
        "allow_precision_loss",
        bool,
        False,
        "TFLGpuDelegateOptions.allow_precision_loss",
        "Store and compute in float16. Upstream's benchmark_model turns it on by default.",
        changes=(Effect.NUMERICS,),
        acts_on=(Where.NUMPY,),
    ),
    Option(
        "enable_quantization",
        bool,
        True,
        "TFLGpuDelegateOptions.enable_quantization",
        "Take 8-bit nodes, QUANTIZE and DEQUANTIZE, and run them in float.",
        changes=(Effect.SUPPORT, Effect.NUMERICS),
        acts_on=(Where.PREDICTION, Where.NUMPY),
    ),
    Option(
        "wait_type",
        Literal["passive", "active", "do_not_wait", "aggressive"],
        "passive",
        "TFLGpuDelegateOptions.wait_type",
        "How the CPU waits for the GPU: asleep, spinning, not at all, or while keeping the GPU awake.",
        changes=(Effect.SCHEDULING,),
        prefixes=("TFLGpuDelegateWaitType",),
    ),
)

_USE_GPU = codes.declare(f"{_NAME}.use_gpu", "This Mac's GPU can be measured with the gpu backend.")


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if platform.system() == "Darwin":
        yield Notice(
            _USE_GPU,
            "This is a prediction for the Metal delegate. "
            "To measure this Mac's GPU, through LiteRT's own accelerator, use --config gpu.",
        )
