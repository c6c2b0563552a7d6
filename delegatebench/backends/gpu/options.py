"""The options of LiteRT's GPU accelerator, and the limits of its prediction."""

from collections.abc import Iterator
from typing import Any, Literal

from delegatebench import codes
from delegatebench.backends.checks import listed
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model
from delegatebench.notices import Notice

from .ops import MIXTURE_OF_EXPERTS, RULES, UNPUBLISHED
from .rules.host_faults import looks_up_blocks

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
        (Where.NUMPY, Where.LITERT),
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
    Option(
        "cpu_fallback",
        bool,
        True,
        "kLiteRtHwAcceleratorCpu",
        "Whether the app asks for the CPU beside the GPU. If not, a node that is left fails the model.",
        (Effect.SUPPORT,),
        (Where.PREDICTION, Where.LITERT),
    ),
)

_UNCHECKED = codes.declare(
    f"{RULES.backend}.unchecked", "The accelerator has a kernel whose limits are not checked."
)
_SHARED_CONSTANTS = codes.declare(
    f"{RULES.backend}.shared_constants", "The app must turn on the sharing of constant tensors."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    nodes = [node for graph in model.subgraphs for node in graph.nodes]
    if unchecked := sorted({node.label for node in nodes} & {*UNPUBLISHED, MIXTURE_OF_EXPERTS}):
        yield Notice(
            _UNCHECKED,
            f"The accelerator has a kernel for {listed(unchecked, 'and')}, whose limits we do not check. "
            "It may refuse nodes that are shown as delegated.",
        )
    if lookup := next((node for node in nodes if looks_up_blocks(node)), None):
        yield Notice(
            _SHARED_CONSTANTS,
            f"The table of {lookup} is quantized in blocks, so the app must turn on the accelerator's "
            "enable_constant_tensors_sharing.",
        )


def sweep_axes(options: OptionValues, is_float: bool) -> dict[str, dict[str, Any]]:
    """The GPU computes quantized nodes in float too, so its precision matters to every model."""
    return {"precision": {f"options.precision={value}": value for value in ("fp32", "fp16")}}
