"""The Neural Engine holds tensors in fp16, and no option changes that. How it sums is not published."""

from delegatebench.backends.fp16.storage import Fp16Numerics, has_float32
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.model import Model


def numerics(model: Model, options: OptionValues) -> Numerics:
    return Fp16Numerics({}) if has_float32(model) else Numerics()
