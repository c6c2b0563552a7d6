"""LiteRT's own GPU accelerator. Its rules are not published, so its placement is only ever observed."""

from typing import Literal

from delegatebench.backends.backend import Backend
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model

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


def _numerics(model: Model, options: OptionValues) -> Numerics:
    numerics = Numerics()
    numerics.fp16 = options["precision"] != "fp32"
    return numerics


BACKEND = Backend("gpu", "LiteRT's GPU accelerator", engines=("litert",), options=OPTIONS, numerics=_numerics)
