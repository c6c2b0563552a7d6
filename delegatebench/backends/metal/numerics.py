"""Metal computes in float32, or in fp16 if precision may be lost."""

from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.backends.tflite_gpu.numerics import Arithmetic, GpuNumerics
from delegatebench.model import Model


def numerics(model: Model, options: OptionValues) -> Numerics:
    """Sums are fp16 too, as on Apple GPU family 4 and later."""
    return GpuNumerics(Arithmetic.FP16 if options["allow_precision_loss"] else Arithmetic.FP32)
