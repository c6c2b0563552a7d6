"""A GPU computes in float whatever the model's types: in float32, or in fp16 if precision may be lost."""

from dataclasses import replace
from enum import Enum, auto

from delegatebench.backends.fp16 import sums
from delegatebench.backends.fp16.storage import Accumulating, Fp16Numerics
from delegatebench.backends.numerics import Numerics, unpacks_constant, with_conversions
from delegatebench.kernels.context import Context
from delegatebench.kernels.quantization import dequantizer, quantizer
from delegatebench.kernels.registry import BYTES, Invoke
from delegatebench.model import DType, Node, Op, OpKind, Tensor

from .ops import CONVOLUTIONS

# Reductions, pools and softmax sum in float32 at every precision.
_FP16_SUMS: dict[OpKind, Accumulating] = {
    Op.CONV_2D: sums.convolution,
    Op.DEPTHWISE_CONV_2D: sums.depthwise,
    Op.TRANSPOSE_CONV: sums.transposed_convolution,
    Op.FULLY_CONNECTED: sums.fully_connected,
    Op.BATCH_MATMUL: sums.batch_matmul,
}
_WEIGHTED = (*CONVOLUTIONS, Op.FULLY_CONNECTED)


class Arithmetic(Enum):
    """Upstream's CalculationsPrecision."""

    FP32 = auto()
    FP16_WITH_FP32_SUMS = auto()
    FP16 = auto()


class GpuNumerics(Numerics):
    """Storing a result in its quantized type, to be dequantized by its readers, is fake quantization."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        accumulating = _FP16_SUMS if arithmetic is Arithmetic.FP16 else {}
        self._floats = Numerics() if arithmetic is Arithmetic.FP32 else Fp16Numerics(accumulating)
        self.fp16 = self._floats.fp16

    def prepare(self, node: Node, context: Context) -> Invoke:
        floats = {t: _as_float(t) for t in (*node.present_inputs, *node.outputs) if _is_quantized(t, node)}
        # A kernel updates quantized state in place, so that needs the integer kernel.
        if not floats or unpacks_constant(node, context) or any(tensor.is_variable for tensor in floats):
            return self._floats.prepare(node, context)
        in_float = replace(
            node,
            op=Op.CAST if node.op in (Op.QUANTIZE, Op.DEQUANTIZE) else node.op,
            inputs=tuple(tensor and floats.get(tensor, tensor) for tensor in node.inputs),
            outputs=tuple(floats.get(tensor, tensor) for tensor in node.outputs),
        )
        return with_conversions(
            node,
            context,
            lambda converted: self._floats.prepare(in_float, converted),
            [dequantizer(tensor) if tensor and tensor in floats else None for tensor in node.inputs],
            [quantizer(tensor) if tensor in floats else None for tensor in node.outputs],
        )


def _is_quantized(tensor: Tensor, node: Node) -> bool:
    """An int32 operand is a bias, or else a shape or an index whose scale means nothing."""
    if tensor.quantization is None or not tensor.quantization.scales.any():
        return False
    if tensor.dtype is DType.INT32:
        return node.op in _WEIGHTED and tensor is not node.inputs[0]
    return tensor.dtype in BYTES or tensor.dtype is DType.INT4


def _as_float(tensor: Tensor) -> Tensor:
    return replace(tensor, dtype=DType.FLOAT32, quantization=None, sparsity=None, data=None)
