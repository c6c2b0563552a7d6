"""Neuron's relaxed computation. How the vendor's runtime sums is not published, so only tensors are fp16."""

from delegatebench.backends.fp16.storage import Fp16Numerics, has_float32
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.model import Model


def numerics(model: Model, options: OptionValues) -> Numerics:
    return Fp16Numerics({}) if options["allow_fp16_precision_for_fp32"] and has_float32(model) else Numerics()
