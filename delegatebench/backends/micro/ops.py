"""TFLite Micro's ops: the resolver's method for each, and those that CMSIS-NN speeds up.

From tensorflow/tflite-micro 90b983c2b: micro_mutable_op_resolver.h and kernels/cmsis_nn.
"""

from delegatebench.model import DType, Model, Node, Op, OpKind

# Their methods are their names, as in AddStridedSlice.
_PLAINLY_NAMED = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO CALL_ONCE
    CAST CEIL CONCATENATION COS DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP
    EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER
    GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT
    LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PRELU
    QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH
    TRANSPOSE TRANSPOSE_CONV UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
_SIGNAL_OPS = """
    Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction FilterBankSquareRoot
    Framer Irfft OverlapAdd PCAN Rfft Stacker Window
"""


def _plain_name(op_name: str) -> str:
    return "".join(word.capitalize() for word in op_name.split("_"))


METHODS: dict[OpKind, str] = {
    **{Op[name]: _plain_name(name) for name in _PLAINLY_NAMED.split()},
    **{f"Signal{name}": name for name in _SIGNAL_OPS.split()},
    Op.AVERAGE_POOL_2D: "AveragePool2D",
    Op.BATCH_MATMUL: "BatchMatMul",
    Op.CONV_2D: "Conv2D",
    Op.CUMSUM: "CumSum",
    Op.DEPTHWISE_CONV_2D: "DepthwiseConv2D",
    Op.L2_POOL_2D: "L2Pool2D",
    Op.MAX_POOL_2D: "MaxPool2D",
    Op.PADV2: "PadV2",
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: "UnidirectionalSequenceLSTM",
    "CIRCULAR_BUFFER": "CircularBuffer",
    "TFLM_DECODE": "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}

_CMSIS_NN_INT16 = (
    *(Op.ADD, Op.MUL, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.BATCH_MATMUL),
    *(Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.SOFTMAX, Op.UNIDIRECTIONAL_SEQUENCE_LSTM),
)
_CMSIS_NN = {
    DType.INT16: _CMSIS_NN_INT16,
    DType.INT8: (
        *_CMSIS_NN_INT16,
        *(Op.MAXIMUM, Op.MINIMUM, Op.PAD, Op.PADV2, Op.SVDF, Op.TRANSPOSE, Op.TRANSPOSE_CONV),
    ),
}


def resolver_lines(model: Model) -> tuple[str, ...]:
    """For every subgraph, since all are loaded. An op that is newer than our table gets its plain name."""
    nodes = (node for graph in model.subgraphs for node in graph.nodes)
    methods = sorted({METHODS.get(node.kind) or _plain_name(node.op_name) for node in nodes})
    return (
        f"static tflite::MicroMutableOpResolver<{len(methods)}> resolver;",
        *(f"resolver.Add{method}();" for method in methods),
    )


def has_cmsis_nn_path(node: Node) -> bool:
    source = node.optional_input(2 if node.op is Op.TRANSPOSE_CONV else 0)
    if source is None or node.op not in _CMSIS_NN.get(source.dtype, ()):
        return False
    if node.op in (Op.ADD, Op.MUL):  # One that broadcasts goes to the reference kernel.
        return source.size == node.input(1).size == node.output.size
    return source.rank <= 4 or node.op not in (Op.PAD, Op.PADV2, Op.TRANSPOSE)
