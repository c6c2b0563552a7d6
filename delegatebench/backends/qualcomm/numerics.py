"""The NPU computes float32 nodes in fp16. How it sums is not published, so only tensors are fp16."""

from delegatebench.backends.fp16.storage import Fp16Numerics, has_float32
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.model import Model


def numerics(model: Model, options: OptionValues) -> Numerics:
    return Fp16Numerics({}) if has_float32(model) else Numerics()
