"""A recurrent op's many weights, and the products taken with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import quantize_rows
from delegatebench.model import Array, DType, Node, Tensor

Transform: TypeAlias = Callable[[Array], Array]
Arguments: TypeAlias = Sequence[Array | None]
Built = TypeVar("Built")


@dataclass(frozen=True)
class Operand:
    tensor: Tensor
    value: Array

    @property
    def scale(self) -> np.float32:
        return np.float32(self.tensor.scale)

    @property
    def is_float(self) -> bool:
        return self.tensor.dtype is DType.FLOAT32

    @property
    def steps(self) -> Array:
        """Old converters declared symmetric int8 weights as uint8."""
        return self.value.view(np.int8) if self.tensor.dtype is DType.UINT8 else self.value

    @property
    def real(self) -> Array:
        return self.value if self.is_float else self.steps.astype(np.float32) * self.scale


Operands: TypeAlias = Sequence[Operand | None]


def built_from(
    node: Node, context: Context, slots: Sequence[int], build: Callable[[Operands], Built]
) -> Callable[[Arguments], Built]:
    """`Context.packed` for several inputs: built now if all are constant, and otherwise per call."""
    tensors = [node.optional_input(slot) for slot in slots]

    def from_values(values: Arguments) -> Built:
        pairs = zip(tensors, values, strict=True)
        return build(
            [Operand(t, v) if t is not None and v is not None and v.size else None for t, v in pairs]
        )

    if all(tensor is None or context.is_constant(tensor) for tensor in tensors):
        ready = from_values([context.constant(tensor) for tensor in tensors])
        return lambda _: ready
    return lambda arguments: from_values([arguments[s] if s < len(arguments) else None for s in slots])


def required(operand: Operand | None) -> Operand:
    if operand is None:
        raise ValueError("a weight or bias that this form of the op needs is omitted")
    return operand


def float_product(weights: Sequence[Operand], *, asymmetric: bool) -> Transform:
    """Rows times each matrix, side by side. With 8-bit weights the rows are quantized first."""
    if weights[0].value.ndim == 1:  # The diagonal of a recurrent matrix.
        diagonals = np.concatenate([operand.real for operand in weights])
        return lambda rows: np.tile(rows, len(weights)) * diagonals
    matrix = np.concatenate([operand.steps for operand in weights], dtype=np.float32).T

    def product(rows: Array) -> Array:
        flat: Array = rows.reshape(-1, rows.shape[-1]) @ matrix  # One BLAS call for all time steps.
        return flat.reshape(*rows.shape[:-1], matrix.shape[1])

    if weights[0].is_float:
        return product
    weight_scales = np.concatenate([np.full(len(operand.value), operand.scale) for operand in weights])

    def quantized_product(rows: Array) -> Array:
        steps, scales = quantize_rows(rows, asymmetric=asymmetric)
        scaled: Array = product(steps) * (scales * weight_scales)
        return scaled

    return quantized_product


def integer_product(matrix: Array, zero_point: int, bias: Operand | None = None) -> Transform:
    """The exact int64 sums of (rows - zero_point) times the matrix, plus the bias."""
    wide = matrix.T.astype(np.float64)
    offset = (bias.value if bias else 0) - zero_point * matrix.sum(axis=1, dtype=np.int64)
    return lambda rows: (rows.astype(np.float64) @ wide).astype(np.int64) + offset
