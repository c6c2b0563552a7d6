"""Precision follows from the order of the priorities."""

from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.backends.tflite_gpu.numerics import Arithmetic, GpuNumerics
from delegatebench.model import Model

from .options import precision_rank, uses_opengl

# By the rank of max_precision: GetPrecision in tflite/delegates/gpu/cl/api.cc, and Build in gl/api2.cc.
_OPENCL = {1: Arithmetic.FP32, 2: Arithmetic.FP16_WITH_FP32_SUMS, 3: Arithmetic.FP16}
_OPENGL = {1: Arithmetic.FP32, 2: Arithmetic.FP16, 3: Arithmetic.FP16}


def numerics(model: Model, options: OptionValues) -> Numerics:
    return GpuNumerics((_OPENGL if uses_opengl(options) else _OPENCL)[precision_rank(options)])
