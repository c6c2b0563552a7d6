"""What to use instead of an op or a type that a delegate lacks."""

from collections.abc import Callable, Collection

from delegatebench.analysis.op_groups import COMPARISONS, PICKING_OPS
from delegatebench.backends.checks import listed
from delegatebench.backends.node_advice import BY_NODE
from delegatebench.backends.rules import ConverterFix, Fix, Scope
from delegatebench.model import DType, Model, Node, Op, OpKind, Tensor
from delegatebench.model.compiled import accelerator_of
from delegatebench.model.custom_ops import TRANSPOSE_CONV_BIAS

QUANTIZE_FULLY = ConverterFix(
    "Quantize weights and activations to int8: give the converter a representative_dataset "
    "and supported_ops=[TFLITE_BUILTINS_INT8].",
    pytorch="Quantize weights and activations to int8: use ai-edge-quantizer's static_wi8_ai8 recipe, "
    "and calibrate it on real inputs.",
)
NOT_16X8 = ConverterFix("Quantize activations to int8 rather than int16 (16x8).")
NOT_SPARSE = ConverterFix(
    "Convert without Optimize.EXPERIMENTAL_SPARSITY, so that the weights are stored dense.",
    pytorch="Store the weights dense.",
)
FLEX_LIST = "FlexTensorList"
MERGE_AXES = "Merge neighbouring axes in the source model, so that no tensor has more than 4."

_TYPE_FIXES = {
    DType.BOOL: "Keep the mask in float32.",
    DType.INT16: NOT_16X8,
    DType.COMPLEX64: "Compute the spectrum in the app, or keep real and imaginary parts apart in float32.",
    **dict.fromkeys(
        (DType.INT32, DType.INT64),
        "If this is shape arithmetic, convert with fixed input shapes so that it folds away; "
        "otherwise compute it in float32.",
    ),
}

_INDEX_TYPES = (DType.INT32, DType.INT64)
_ON_SHAPES = (Op.REDUCE_PROD, Op.FLOOR_MOD)  # On integers, these mostly compute a size.

_UNROLL = Fix(
    "Unroll the loop when converting (unroll=True on a Keras RNN), or export one step and loop in the app.",
    pytorch="Write the loop in Python, which the export unrolls, or export one step and loop in the app.",
)
_LOOP = "A loop's body is offered to the delegate by itself."
_BRANCH = "Export each branch as its own signature and choose in the app."
_AFTER_THE_MODEL = "Do it in the app, or keep it last in the model, where it splits no partition."
_BEFORE_THE_MODEL = "Do it in the app, or keep it first in the model, where it splits no partition."
_STATIC_SHAPES = "Convert with fixed input shapes, batch size included, so that shape arithmetic folds away."

# Advice that holds whichever ops the delegate has.
_ADVICE: dict[tuple[OpKind, ...], str] = {
    (Op.WHILE, Op.STABLEHLO_WHILE): Fix(f"{_LOOP} {_UNROLL}", f"{_LOOP} {_UNROLL.pytorch}"),
    (Op.IF, Op.STABLEHLO_CASE): f"Branches are offered to the delegate by themselves. {_BRANCH}",
    (
        Op.LSTM,
        Op.RNN,
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
        Op.BIDIRECTIONAL_SEQUENCE_LSTM,
        Op.UNIDIRECTIONAL_SEQUENCE_RNN,
        Op.BIDIRECTIONAL_SEQUENCE_RNN,
    ): _UNROLL,
    (Op.CALL_ONCE,): "It only initializes state on the first run, and can stay on the CPU.",
    (Op.VAR_HANDLE, Op.READ_VARIABLE, Op.ASSIGN_VARIABLE): (
        "Freeze the variables, or pass the state in and out as inputs and outputs of the model."
    ),
    (Op.SHAPE, Op.RANK, Op.RANGE, Op.FILL, Op.ZEROS_LIKE, Op.BROADCAST_ARGS): _STATIC_SHAPES,
    PICKING_OPS: _AFTER_THE_MODEL,
    (
        Op.EMBEDDING_LOOKUP,
        Op.HASHTABLE,
        Op.HASHTABLE_FIND,
        Op.HASHTABLE_LOOKUP,
        Op.RFFT2D,
        Op.COMPLEX_ABS,
        "AudioSpectrogram",
        "Mfcc",
        "AudioMicrofrontend",
    ): _BEFORE_THE_MODEL,
    (Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, Op.MULTINOMIAL): (
        "Export in inference mode, which removes dropout, or pass the noise in as an input."
    ),
    (Op.FAKE_QUANT,): Fix(
        "Convert with optimizations=[tf.lite.Optimize.DEFAULT], which makes it real quantization.",
        pytorch="Run convert_pt2e before the export, which makes it real quantization.",
    ),
    (
        Op.SIN,
        Op.COS,
    ): "If the angles depend only on positions, as in a rotary embedding, compute the sines and "
    "cosines in the app, and pass them in as inputs.",
    (Op.DENSIFY,): NOT_SPARSE,
    (Op.SVDF,): "Train with DEPTHWISE_CONV_2D over time in its place, and pass the history in as an input.",
    (Op.WHERE,): "Its size depends on the data. Keep a mask of fixed shape instead, and multiply by it.",
    (Op.ONE_HOT,): "Pass the one-hot vectors in as an input, or look up rows if they only select weights.",
    COMPARISONS: "Pass the mask in as a float32 input, or clamp with MINIMUM and MAXIMUM instead.",
    (Op.CAST,): "Give the model inputs of the type that it computes in, and keep one type throughout.",
}
_ADVICE_BY_OP = {kind: advice for kinds, advice in _ADVICE.items() for kind in kinds}

# An equivalent, offered only by a delegate that has every op in it, and when it applies.
_REWRITES: dict[OpKind, tuple[tuple[Op, ...], str]] = {
    Op.SQUEEZE: ((Op.RESHAPE,), "with a constant shape"),
    Op.EXPAND_DIMS: ((Op.RESHAPE,), "with a constant shape"),
    Op.PACK: ((Op.RESHAPE, Op.CONCATENATION), "along the new axis"),
    Op.UNPACK: ((Op.SPLIT, Op.RESHAPE), "to drop the axis"),
    Op.SPLIT_V: ((Op.SLICE,), "once for each output"),
    Op.SPLIT: ((Op.SLICE,), "once for each output"),
    Op.TILE: ((Op.CONCATENATION,), "of the copies, or let the next op broadcast"),
    Op.BROADCAST_TO: ((Op.ADD,), "with zeros, or let the next op broadcast"),
    Op.GATHER: ((Op.SLICE,), "once for each index, since they are constant"),
    Op.PADV2: ((Op.PAD,), "if padding with zeros will do"),
    Op.MIRROR_PAD: ((Op.PAD,), "if the model can be trained with zero padding"),
    Op.ABS: ((Op.NEG, Op.MAXIMUM), "as max(x, -x)"),
    Op.SQRT: ((Op.RSQRT, Op.MUL), "as x * rsqrt(x), if x is never zero"),
    Op.ADD_N: ((Op.ADD,), "in a chain"),
    Op.NEG: ((Op.MUL,), "by -1"),
    Op.SQUARE: ((Op.MUL,), "of the input by itself"),
    Op.POW: ((Op.MUL,), "if the exponent is a small whole number"),
    Op.DIV: ((Op.MUL,), "by the reciprocal, since the divisor is constant"),
    Op.FLOOR_DIV: ((Op.DIV, Op.FLOOR), "on floats"),
    Op.FLOOR_MOD: ((Op.DIV, Op.FLOOR, Op.MUL, Op.SUB), "on floats"),
    Op.SQUARED_DIFFERENCE: ((Op.SUB, Op.MUL), "of the difference by itself"),
    Op.RELU_0_TO_1: ((Op.MAXIMUM, Op.MINIMUM), "with constant bounds"),
    Op.LEAKY_RELU: ((Op.MUL, Op.MAXIMUM), "as max(x, alpha * x)"),
    Op.PRELU: ((Op.MAXIMUM, Op.MINIMUM, Op.MUL, Op.ADD), "as max(x, 0) + alpha * min(x, 0)"),
    Op.GELU: ((Op.LOGISTIC, Op.MUL), "as x * sigmoid(1.702 * x), which approximates it"),
    Op.LOG_SOFTMAX: ((Op.SOFTMAX, Op.LOG), "if no probability underflows"),
    Op.L2_NORMALIZATION: ((Op.MUL, Op.SUM, Op.RSQRT), "written out"),
    Op.L2_POOL_2D: ((Op.SQUARE, Op.AVERAGE_POOL_2D, Op.SQRT), "written out"),
    Op.SELECT: ((Op.MUL, Op.ADD), "with a float mask"),
    Op.SELECT_V2: ((Op.MUL, Op.ADD), "with a float mask"),
    Op.CUMSUM: ((Op.FULLY_CONNECTED,), "with a triangular matrix of ones, if the axis is short"),
    Op.BATCH_MATMUL: ((Op.FULLY_CONNECTED,), "instead, since one operand is a constant matrix"),
    Op.RESIZE_NEAREST_NEIGHBOR: ((Op.RESIZE_BILINEAR,), "if the model can be trained with it"),
    Op.RESIZE_BILINEAR: ((Op.TRANSPOSE_CONV,), "with a fixed bilinear filter, for a whole scale factor"),
    Op.SPACE_TO_BATCH_ND: ((Op.CONV_2D,), "with dilation, which the converter fuses when shapes are fixed"),
    Op.BATCH_TO_SPACE_ND: ((Op.CONV_2D,), "with dilation, which the converter fuses when shapes are fixed"),
    TRANSPOSE_CONV_BIAS: ((Op.TRANSPOSE_CONV,), "instead, which now takes a bias too"),
    Op.CONV_3D: ((Op.CONV_2D, Op.RESHAPE), "as a spatial convolution followed by a temporal one"),
}


def fix_for_type(tensor: Tensor, scope: Scope) -> str | None:
    return _TYPE_FIXES.get(tensor.dtype)


def substitute_among(ops: Collection[OpKind]) -> Callable[[Node, Scope], str | None]:
    """A RuleSet's `substitute`, for a delegate that has these ops."""

    def substitute(node: Node, scope: Scope) -> str | None:
        if (fit := BY_NODE.get(node.kind)) and (fix := fit(node, scope)):
            return fix
        equivalent, how = _REWRITES.get(node.kind, ((), ""))
        if equivalent and all(op in ops for op in equivalent):
            return f"Use {listed(equivalent, 'and')} {how}."
        if node.op is Op.DEQUANTIZE:
            return _without_dequantize(node, scope)
        is_shape_arithmetic = node.op in _ON_SHAPES and node.outputs and node.output.dtype in _INDEX_TYPES
        if is_shape_arithmetic:
            return _STATIC_SHAPES
        return (
            _ADVICE_BY_OP.get(node.kind)
            or flex_list_fix(node, scope.model)
            or _by_origin(node)
            or _by_place(node, scope)
        )

    return substitute


def flex_list_fix(node: Node, model: Model) -> str | None:
    """The converter lowers a Keras RNN's TensorList ops to builtin ones only if their shapes are fixed."""
    if not node.custom_code.startswith(FLEX_LIST):
        return None
    inputs = (tensor for graph in model.subgraphs for tensor in graph.inputs)
    if batched := next((t for t in inputs if t.shape_signature and t.shape_signature[0] < 0), None):
        return (
            f'The open batch of "{batched.name}" is what causes the Flex ops. Convert again with a fixed '
            "batch size (batch_size=1 in keras.Input), and they become builtin ops."
        )
    return None


def _without_dequantize(node: Node, scope: Scope) -> str:
    """Only an integer-only delegate lacks it."""
    if any(tensor in scope.subgraph.outputs for tensor in node.outputs):
        return Fix(
            "Convert with inference_output_type=tf.int8, and dequantize in the app.",
            pytorch="Quantize the OUTPUT op too in ai-edge-quantizer's recipe, and dequantize in the app.",
        )
    readers = [reader for tensor in node.outputs for reader in scope.subgraph.consumers(tensor)]
    if readers and all(reader.op is Op.CUSTOM for reader in readers):
        return f"It only feeds {readers[0].op_name}, which works in float. Do both in the app."
    return QUANTIZE_FULLY


def _by_place(node: Node, scope: Scope) -> str | None:
    """Only a node at either end of the model can move out of it."""
    graph = scope.subgraph
    if not any(map(graph.consumers, node.outputs)):
        return "It is last, so it splits no partition. Leave it, or do it in the app."
    if not any(map(graph.producer, node.present_inputs)):
        return "It is first, so it splits no partition. Leave it, or do it in the app."
    return None


def _by_origin(node: Node) -> str | None:
    if node.op is Op.STABLEHLO_COMPOSITE:
        return "Export without marking it as a composite, so that the delegate sees the ops inside."
    if node.op.name.startswith("STABLEHLO_"):
        return "Convert to LiteRT's builtin ops rather than StableHLO."
    if node.op is not Op.CUSTOM:
        return None
    if node.custom_code.startswith("Flex"):
        return Fix(
            "It is a TensorFlow op, which only the Flex delegate runs. Convert without SELECT_TF_OPS, "
            "and rewrite the ops that the converter then lists.",
            pytorch="It has no builtin op, so only the Flex delegate runs it. Rewrite that layer.",
        )
    if device := accelerator_of(node):
        return f"It holds code compiled for {device}. Use the model as it was before that compiler ran."
    return "It is a custom op, which runs on the kernel that the app registers. Rewrite it with builtin ops."
