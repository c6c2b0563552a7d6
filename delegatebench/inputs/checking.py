"""Whether a value fits the input that it is given for."""

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.errors import InputError
from delegatebench.model import Array, DType, Shape, Tensor


def checked_input(value: ArrayLike, tensor: Tensor) -> Array:
    """The value as the engines take it. Its shape may differ only where the model is resizable."""
    try:
        array = np.asarray(value)
    except ValueError as cause:
        raise InputError(f'input "{tensor.name}" takes {tensor.type_text}; got no array: {cause}') from cause
    if tensor.dtype is DType.STRING and array.dtype.kind in "OSU":
        items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
        array = np.array(items, dtype=object).reshape(array.shape)
    if array.dtype != tensor.dtype.numpy or not fits(array, tensor):
        found = f"{array.dtype}[{','.join(map(str, array.shape))}]"
        raise InputError(f'input "{tensor.name}" takes {tensor.type_text}; got {found}.')
    return array


def fits(array: Array, tensor: Tensor) -> bool:
    if array.shape == tensor.shape:
        return True
    pattern = tensor.shape_signature
    if pattern is None:
        return not tensor.shape and not tensor.has_rank  # An input of unknown rank.
    return array.ndim == len(pattern) and all(
        want in (-1, got) for want, got in zip(pattern, array.shape, strict=True)
    )


def extents(shape: Shape) -> Shape:
    """Without its axes of one, which do not change how values are laid out."""
    return tuple(extent for extent in shape if extent != 1)
