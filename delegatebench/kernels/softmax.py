"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.softmax import byte_log_softmax, byte_softmax, int16_softmax
from delegatebench.kernels.quantization import integer_limits, scale_of
from delegatebench.kernels.registry import BYTES, FLOATS, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


def _below_largest(x: Array) -> Array:
    wide = x.astype(np.float32, copy=False)
    below: Array = wide - wide.max(axis=-1, keepdims=True, initial=-np.inf)
    return below


@kernel(Op.SOFTMAX, dtypes=FLOATS)
def softmax(node: Node, context: Context) -> Invoke:
    beta = np.float32(node.options.beta)

    def invoke(x: Array) -> Array:
        shares = _below_largest(x)
        if beta != 1:
            shares *= beta
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=-1, keepdims=True)
        return shares.astype(x.dtype, copy=False)

    return invoke


@kernel(Op.LOG_SOFTMAX, dtypes=FLOATS)
def log_softmax(node: Node, context: Context) -> Invoke:
    def invoke(x: Array) -> Array:
        logs = _below_largest(x)
        logs -= np.log(np.exp(logs).sum(axis=-1, keepdims=True))
        return logs.astype(x.dtype, copy=False)

    return invoke


@kernel(Op.SOFTMAX, dtypes=BYTES, when=lambda node: node.output.dtype in QUANTIZED)
def softmax_of_bytes(node: Node, context: Context) -> Invoke:
    """The result spans the output's type, whatever quantization the output declares."""
    dtype = node.output.dtype
    shares = byte_softmax(node.options.beta * scale_of(node.input(0)), dtype.bits)
    low, high = integer_limits(dtype)
    return lambda x: np.minimum(shares(x) + low, high).astype(dtype.numpy)


@kernel(Op.SOFTMAX, dtypes={DType.INT16}, when=lambda node: node.output.dtype is DType.INT16)
def softmax_of_int16(node: Node, context: Context) -> Invoke:
    shares = int16_softmax(node.options.beta * scale_of(node.input(0)))
    return lambda x: shares(x).astype(np.int16)


@kernel(Op.LOG_SOFTMAX, dtypes=BYTES)
def log_softmax_of_bytes(node: Node, context: Context) -> Invoke:
    logs = byte_log_softmax(scale_of(node.input(0)))
    _, high = integer_limits(node.output.dtype)
    return lambda x: (np.minimum(logs(x), 0) + high).astype(x.dtype)
