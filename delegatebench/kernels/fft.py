"""The Fourier transform."""

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


@kernel(Op.RFFT2D, dtypes={DType.FLOAT32})
def rfft2d(node: Node, context: Context) -> Invoke:
    def invoke(signal: Array, lengths: Array) -> Array:
        height, width = lengths.tolist()
        if height.bit_count() != 1 or width.bit_count() != 1 or min(height, width) < 1:
            raise ValueError(f"FFT lengths must be powers of two, but are {height} and {width}")
        require_room((*signal.shape[:-2], height, width), np.dtype(np.float64))
        spectrum = np.fft.rfft(signal[..., :height, :].astype(np.float64), width)
        if spectrum.shape[-2] != 1 or height != 1:  # Converters write a 1-D transform with height 1.
            spectrum = np.fft.fft(spectrum, height, axis=-2)
        return spectrum.astype(np.complex64)

    return invoke
