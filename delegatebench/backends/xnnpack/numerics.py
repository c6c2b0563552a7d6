"""XNNPACK under FORCE_FP16, as on a CPU without fp16 arithmetic, which converts on every load and store.

There matrix products and reductions sum in float32. Depthwise filters and average pools sum in fp16.
"""

import math
import re
from collections.abc import Iterator
from functools import partial

from delegatebench.backends.fp16 import sums
from delegatebench.backends.fp16.storage import Fp16Numerics, has_float32
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.backends.xnnpack.options import Flag
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Model, Node, Op
from delegatebench.notices import Notice

_MOST_DEPTHWISE_TAPS = 25
_MOST_TAPS_IN_ONE_SUM = 9
_POOL_TAPS_PER_STEP = 9
_METADATA = "reduced_precision_support"
_ALLOWS_FP16 = re.compile(rb"(bf16)*fp16(fp16|bf16)*accfp16")


def numerics(model: Model, options: OptionValues) -> Numerics:
    if not (options["flags"] & Flag.FORCE_FP16 and has_float32(model)):
        return Numerics()
    pool = partial(sums.average_pool, taps_per_step=_POOL_TAPS_PER_STEP)
    return Fp16Numerics({Op.DEPTHWISE_CONV_2D: _depthwise, Op.AVERAGE_POOL_2D: pool})


def precision_notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if not options["flags"] & Flag.FORCE_FP16 and _ALLOWS_FP16.fullmatch(model.metadata.get(_METADATA, b"")):
        yield Notice(
            "fp16_by_metadata",
            f"The model's {_METADATA} metadata makes XNNPACK compute in fp16 on CPUs with native fp16, "
            "such as most phones. The numpy engine computes in float32, and outputs are held to float32's "
            "tolerance. Add force_fp16 to options.flags to check fp16.",
        )


def _depthwise(node: Node, context: Context) -> Invoke | None:
    """Larger filters, and several per channel, run as matrix products."""
    shape = node.input(1).shape
    taps = math.prod(shape[:-1])
    if taps > _MOST_DEPTHWISE_TAPS or shape[-1] != node.input(0).shape[-1]:
        return None
    accumulators = 1 if taps <= _MOST_TAPS_IN_ONE_SUM else 2
    return sums.depthwise(node, context, bias_first=True, by_column=True, accumulators=accumulators)
