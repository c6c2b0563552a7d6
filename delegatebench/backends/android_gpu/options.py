"""The Android GPU delegate's options, and what they come to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model
from delegatebench.notices import Notice

_STRUCT = "TfLiteGpuDelegateOptionsV2"
_PRIORITY_PREFIXES = ("TFLITE_GPU_INFERENCE_PRIORITY_", "GPU_PRIORITY_")
PRIORITIES = ("inference_priority1", "inference_priority2", "inference_priority3")

OPTIONS = (
    Option(
        "allow_precision_loss",
        bool,
        None,
        f"{_STRUCT}.is_precision_loss_allowed",
        "If set, it replaces the priorities: true is fp16, and false is float32. "
        "Upstream's benchmark_model computes in fp16 by default.",
        changes=(Effect.NUMERICS,),
        acts_on=(Where.NUMPY,),
    ),
    Option(
        PRIORITIES[0],
        Literal["max_precision", "min_latency", "min_memory_usage"],
        "max_precision",
        f"{_STRUCT}.{PRIORITIES[0]}",
        "What matters most. With max_precision first it computes in float32, second in fp16 with "
        "float32 sums (OpenCL only), and third in fp16.",
        changes=(Effect.NUMERICS,),
        acts_on=(Where.PREDICTION, Where.NUMPY),
        prefixes=_PRIORITY_PREFIXES,
    ),
    *(
        Option(
            name,
            Literal["auto", "max_precision", "min_latency", "min_memory_usage"],
            "auto",
            f"{_STRUCT}.{name}",
            f"What matters {rank}.",
            changes=(Effect.NUMERICS,),
            acts_on=(Where.PREDICTION, Where.NUMPY),
            prefixes=_PRIORITY_PREFIXES,
        )
        for name, rank in zip(PRIORITIES[1:], ("second", "least"), strict=True)
    ),
    Option(
        "enable_quantization",
        bool,
        True,
        "TFLITE_GPU_EXPERIMENTAL_FLAGS_ENABLE_QUANT",
        "Take 8-bit nodes, QUANTIZE and DEQUANTIZE, and run them in float. Only an app can turn it off.",
        changes=(Effect.SUPPORT, Effect.NUMERICS),
        acts_on=(Where.PREDICTION, Where.NUMPY),
    ),
    Option(
        "force_backend",
        Literal["unset", "opencl", "opengl"],
        "unset",
        "TFLITE_GPU_EXPERIMENTAL_FLAGS_CL_ONLY, GL_ONLY",
        "Unset, it tries OpenCL and then OpenGL, which has fewer ops.",
        changes=(Effect.SUPPORT, Effect.NUMERICS),
        acts_on=(Where.PREDICTION, Where.NUMPY),
    ),
    Option(
        "has_opencl",
        bool,
        True,
        "cl::OpenCLSupported",
        "A fact about the phone, not an option of the delegate: whether the app can load OpenCL.",
        changes=(Effect.SUPPORT,),
        acts_on=(Where.PREDICTION,),
    ),
    Option(
        "inference_preference",
        Literal["fast_single_answer", "sustained_speed"],
        "fast_single_answer",
        f"{_STRUCT}.inference_preference",
        "sustained_speed takes longer to start, to tune its kernels for many runs.",
        changes=(Effect.START_UP, Effect.SCHEDULING),
        prefixes=("TFLITE_GPU_INFERENCE_PREFERENCE_", "GPU_INFERENCE_PREFERENCE_"),
    ),
    Option(
        "serialization_dir",
        Path,
        None,
        f"{_STRUCT}.serialization_dir",
        "A folder on the device that keeps compiled kernels. It needs model_token too.",
        changes=(Effect.START_UP,),
    ),
    Option(
        "model_token",
        str,
        None,
        f"{_STRUCT}.model_token",
        "This model's name in serialization_dir.",
        changes=(Effect.START_UP,),
    ),
)


def uses_opengl(options: OptionValues) -> bool:
    forced: str = options["force_backend"]
    return forced == "opengl" or (forced == "unset" and not options["has_opencl"])


def precision_rank(options: OptionValues) -> int:
    """The position of max_precision, from 1 to 3, once tflite/delegates/gpu/api.cc has resolved `auto`."""
    if (may_lose := options["allow_precision_loss"]) is not None:
        return 3 if may_lose else 1
    first, second, _ = (options[name] for name in PRIORITIES)
    if first == "max_precision":
        return 1
    return 2 if second == "max_precision" or (first, second) == ("min_memory_usage", "auto") else 3


_SERIALIZATION = codes.declare(
    f"{name_of(__name__)}.serialization", "Only one of the two options that turn caching on is set."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if bool(options["serialization_dir"]) != bool(options["model_token"]):
        yield Notice(
            _SERIALIZATION,
            "Nothing is cached unless both serialization_dir and model_token are set.",
        )
