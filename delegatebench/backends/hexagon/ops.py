"""The ops that Hexagon knows, and the inputs that it expects of each."""

from dataclasses import dataclass

from delegatebench.backends import name_of
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op

SOURCE = "tflite/delegates/hexagon"


@dataclass(frozen=True)
class Form:
    """An op's newest version and its inputs by position. Each omitted input (-1) takes a slot."""

    version: int
    slots: tuple[int, ...] | None = (1,)  # None: any number, all of them data.
    data: tuple[int, ...] = (0,)
    int32: tuple[int, ...] = ()
    constant: tuple[int, ...] = ()


_UNARY = Form(2)
_BINARY = Form(2, slots=(2,), data=(0, 1))
_VARIADIC = Form(2, slots=None)
_WITH_INDICES = Form(2, slots=(2,), int32=(1,))
_WITH_CONSTANT_INDICES = Form(2, slots=(2,), int32=(1,), constant=(1,))
_RESIZE = Form(3, slots=(2,), int32=(1,), constant=(1,))
_CONVOLUTION = Form(3, slots=(3,), data=(0, 1), int32=(2,))

FORMS = {
    Op.ADD: _BINARY,
    Op.ARG_MAX: _WITH_INDICES,
    Op.ARG_MIN: _WITH_INDICES,
    Op.AVERAGE_POOL_2D: _UNARY,
    Op.CONCATENATION: _VARIADIC,
    Op.CONV_2D: _CONVOLUTION,
    Op.DEPTHWISE_CONV_2D: _CONVOLUTION,
    Op.DEPTH_TO_SPACE: _UNARY,
    Op.FULLY_CONNECTED: Form(4, slots=(3,), data=(0, 1), int32=(2,), constant=(2,)),
    Op.HARD_SWISH: Form(1),
    Op.L2_NORMALIZATION: _UNARY,
    Op.LOGISTIC: _UNARY,
    Op.MAXIMUM: _BINARY,
    Op.MAX_POOL_2D: _UNARY,
    Op.MEAN: _WITH_CONSTANT_INDICES,
    Op.MINIMUM: _BINARY,
    Op.MIRROR_PAD: _WITH_CONSTANT_INDICES,
    Op.MUL: _BINARY,
    Op.NEG: Form(1),
    Op.PACK: _VARIADIC,
    Op.PAD: _WITH_CONSTANT_INDICES,
    Op.QUANTIZE: _UNARY,
    Op.RELU: _UNARY,
    Op.RELU6: _UNARY,
    Op.RESHAPE: Form(1, slots=(1, 2)),
    Op.RESIZE_BILINEAR: _RESIZE,
    Op.RESIZE_NEAREST_NEIGHBOR: _RESIZE,
    Op.RSQRT: _UNARY,
    Op.SLICE: Form(2, slots=(3,), constant=(1, 2)),
    Op.SOFTMAX: _UNARY,
    Op.SPACE_TO_DEPTH: _UNARY,
    Op.SPLIT: Form(2, slots=(2,), data=(1,), int32=(0,), constant=(0,)),
    Op.SQUARED_DIFFERENCE: _BINARY,
    Op.STRIDED_SLICE: Form(2, slots=(4,), int32=(1, 2, 3), constant=(1, 2, 3)),
    Op.SUB: _BINARY,
    Op.TANH: _UNARY,
    Op.TRANSPOSE: _WITH_INDICES,
    Op.TRANSPOSE_CONV: Form(3, slots=(3, 4), data=(1, 2), int32=(0, 3)),
}

RULES = RuleSet(
    name_of(__name__),
    [*FORMS, Op.SUM],
    upstream=f"{SOURCE}/utils.cc: IsNodeSupportedByHexagon",
    substitute=substitute_among(FORMS),
)
