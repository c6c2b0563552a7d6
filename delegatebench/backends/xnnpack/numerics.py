"""XNNPACK under FORCE_FP16, as on a CPU without fp16 arithmetic, which converts on every load and store.

There matrix products and reductions sum in float32. Depthwise filters and average pools sum in fp16.
"""

import math
import re
from collections.abc import Iterator
from functools import partial

from delegatebench import codes
from delegatebench.backends.fp16 import sums
from delegatebench.backends.fp16.storage import Fp16Numerics, has_float32, rounding_of
from delegatebench.backends.numerics import Numerics, with_conversions
from delegatebench.backends.options import OptionValues
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke
from delegatebench.model import DType, Model, Node, Op, Tensor
from delegatebench.notices import Notice

from .options import Flag

_MOST_DEPTHWISE_TAPS = 25
_MOST_TAPS_IN_ONE_SUM = 9
_POOL_TAPS_PER_STEP = 9
_DYNAMIC_RANGE_OPS = (Op.CONV_2D, Op.FULLY_CONNECTED)
_METADATA = "reduced_precision_support"
_ALLOWS_FP16 = re.compile(rb"(bf16)*fp16(fp16|bf16)*accfp16")


class _ForcedFp16(Fp16Numerics):
    """A node with no fp16 kernel falls back to float32, and so does all that follows from its result."""

    def __init__(self) -> None:
        pool = partial(sums.average_pool, taps_per_step=_POOL_TAPS_PER_STEP)
        super().__init__({Op.DEPTHWISE_CONV_2D: _depthwise, Op.AVERAGE_POOL_2D: pool})
        self._widened: set[Tensor] = set()

    def prepare(self, node: Node, context: Context) -> Invoke:
        if not _lacks_fp16_kernel(node) and self._widened.isdisjoint(node.present_inputs):
            return super().prepare(node, context)
        self._widened.update(filter(rounding_of, node.outputs))
        loads = [None if tensor in self._widened else rounding_of(tensor) for tensor in node.inputs]
        in_float32 = partial(Numerics().prepare, node)
        return with_conversions(node, context, in_float32, loads, [None] * len(node.outputs))


class _AllowedFp16(Numerics):
    """The CPU decides, so the arithmetic is float32's and the tolerance is fp16's."""

    fp16 = True


def numerics(model: Model, options: OptionValues) -> Numerics:
    if options["flags"] & Flag.FORCE_FP16 and has_float32(model):
        return _ForcedFp16()
    return _AllowedFp16() if _allows_fp16(model) and has_float32(model) else Numerics()


def _allows_fp16(model: Model) -> bool:
    return bool(_ALLOWS_FP16.fullmatch(model.metadata.get(_METADATA, b"")))


def precision_notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if not options["flags"] & Flag.FORCE_FP16 and _allows_fp16(model):
        yield Notice(
            codes.FP16_BY_METADATA,
            f"The model's {_METADATA} metadata makes XNNPACK compute in fp16 on CPUs with native fp16, "
            "such as most phones. So outputs are held to fp16's tolerance. On other CPUs and in the numpy "
            "engine, add force_fp16 to options.flags to check fp16.",
        )


def _lacks_fp16_kernel(node: Node) -> bool:
    if node.op in _DYNAMIC_RANGE_OPS:
        return node.output.dtype is DType.FLOAT32 and node.input(1).dtype is not DType.FLOAT32
    return node.op is Op.RESIZE_BILINEAR


def _depthwise(node: Node, context: Context) -> Invoke | None:
    """Larger filters, and several per channel, run as matrix products."""
    shape = node.input(1).shape
    taps = math.prod(shape[:-1])
    if taps > _MOST_DEPTHWISE_TAPS or shape[-1] != node.input(0).shape[-1]:
        return None
    accumulators = 1 if taps <= _MOST_TAPS_IN_ONE_SUM else 2
    return sums.depthwise(node, context, bias_first=True, by_column=True, accumulators=accumulators)
