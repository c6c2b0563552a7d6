"""The custom ops that we know: their codes, and the options of MediaPipe's."""

import struct
from typing import NamedTuple

from delegatebench.model.graph import Node
from delegatebench.model.options import Padding

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"
TRANSPOSE_CONV_BIAS = "Convolution2DTransposeBias"
MAX_POOL_WITH_ARGMAX = "MaxPoolingWithArgmax2D"
MAX_UNPOOL = "MaxUnpooling2D"

# How many of the struct's leading fields each of MediaPipe's ops reads.
MEDIAPIPE_FIELDS = {TRANSPOSE_CONV_BIAS: 3, MAX_POOL_WITH_ARGMAX: 6, MAX_UNPOOL: 5}

_LAYOUT = struct.Struct("<6i")
_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}  # As the runtime numbers them, not the schema.


class MediaPipeOptions(NamedTuple):
    """The runtime's C struct, which these ops store byte for byte."""

    padding_code: int
    stride_w: int
    stride_h: int
    filter_width: int
    filter_height: int
    fused_activation_function: int

    @classmethod
    def of(cls, node: Node) -> "MediaPipeOptions":
        """Fields past the end of the stored bytes are zero."""
        return cls(*_LAYOUT.unpack_from(bytes(node.custom_options or b"").ljust(_LAYOUT.size, b"\0")))

    @property
    def has_known_padding(self) -> bool:
        return self.padding_code in _PADDINGS

    @property
    def padding(self) -> Padding:
        """The CPU kernels pad only for SAME."""
        return _PADDINGS.get(self.padding_code, Padding.VALID)
