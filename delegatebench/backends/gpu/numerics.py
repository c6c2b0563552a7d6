"""The accelerator computes in fp16 unless it is told otherwise."""

from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.backends.tflite_gpu.numerics import Arithmetic, GpuNumerics
from delegatebench.model import Model

_ARITHMETIC = {"fp32": Arithmetic.FP32, "fp16_with_fp32_accum": Arithmetic.FP16_WITH_FP32_SUMS}


def numerics(model: Model, options: OptionValues) -> Numerics:
    return GpuNumerics(_ARITHMETIC.get(options["precision"], Arithmetic.FP16))
