"""Rules on convolutions, pools, dense layers, LSTM and the custom vision ops."""

from delegatebench.backends.checks import activation_outside, first_fault, listed, shuffled_weights
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Activation, Node, Op
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, MEDIAPIPE_FIELDS, MediaPipeOptions

from ..ops import COMPATIBILITY, CONVOLUTIONS, POOLS, RESAMPLER, rule
from .arity import computed_inputs

FUSABLE = "a fused activation is of the ReLU family, or TANH"
FULL_LSTM = 0
FULL_LSTM_SLOTS = (20, 24)
BASIC_LSTM_OPERANDS = (3, 2, 4)  # Computed inputs, constant inputs, outputs.
BASIC_LSTM_DEPTH_MULTIPLE = 4
_CUSTOM = f"{COMPATIBILITY}: CheckCustomOpsGpuDelegateCompatibility"
_WINDOW_FIELDS = ("stride_w", "stride_h", "filter_width", "filter_height")
_DILATION_FIELDS = ("dilation_w_factor", "dilation_h_factor")


def _attributes(node: Node) -> dict[str, int]:
    """Empty for a custom op whose options are too short to be its struct."""
    if node.op is not Op.CUSTOM:
        return dict(node.options.fields)
    count = MEDIAPIPE_FIELDS[node.custom_code]
    if len(node.custom_options or b"") < 4 * count:
        return {}
    return dict(zip(MediaPipeOptions._fields[:count], MediaPipeOptions.of(node), strict=False))


@rule(
    "custom.options",
    ops=MEDIAPIPE_FIELDS,
    requires="the op carries its padding and strides as a C struct",
    fix="Export the op as MediaPipe does, with its parameter struct as the custom options.",
    upstream=_CUSTOM,
)
def custom_options(node: Node, scope: Scope) -> Violation | None:
    if _attributes(node):
        return None
    return Violation(f"its options are {len(node.custom_options or b'')} bytes")


@rule(
    "window",
    ops=[*CONVOLUTIONS, *POOLS, *MEDIAPIPE_FIELDS],
    requires="strides, dilations and filter sizes are positive",
    fix="Convert the model again.",
)
def window(node: Node, scope: Scope) -> Violation | None:
    values = _attributes(node)
    names = (*_WINDOW_FIELDS, *_DILATION_FIELDS)
    return first_fault(f"{name} is {values[name]}" for name in names if values.get(name, 1) <= 0)


@rule(
    "activation",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.MUL, Op.DIV, Op.SUB, *POOLS, MAX_POOL_WITH_ARGMAX],
    requires=FUSABLE,
    fix="Apply the activation as an op of its own.",
    upstream=f"{COMPATIBILITY}: IsActivationSupported",
)
def sign_bit(node: Node, scope: Scope) -> Violation | None:
    fused = _attributes(node).get("fused_activation_function")
    return Violation("it is SIGN_BIT") if fused == Activation.SIGN_BIT else None


@rule(
    "depthwise.shapes",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="input, filter and output have rank 4, and agree with each other and the depth multiplier",
    fix="Convert the model again, so that depth_multiplier matches the filter.",
    upstream=f"{COMPATIBILITY}: CheckDepthwiseConvGpuDelegateCompatibility",
)
def depthwise_shapes(node: Node, scope: Scope) -> Violation | None:
    image, weights, output = node.input(0).shape, node.input(1).shape, node.output.shape
    multiplier = node.options.depth_multiplier
    ranked = len(image) == len(weights) == len(output) == 4
    if ranked and image[0] == output[0] and weights[3] == output[3] == image[3] * multiplier:
        return None
    return Violation(f"they are {list(image)}, {list(weights)} and {list(output)}, and it is {multiplier}")


@rule(
    "depthwise.bias",
    ops=[Op.DEPTHWISE_CONV_2D],
    requires="a bias slot holds one value for each output channel",
    fix="Give the layer a bias, even of zeros.",
    upstream=f"{COMPATIBILITY}: CheckDepthwiseConvGpuDelegateCompatibility",
)
def depthwise_bias(node: Node, scope: Scope) -> Violation | None:
    bias, channels = node.optional_input(2), node.output.shape[-1]
    # Upstream counts an omitted bias as a scalar.
    if len(node.inputs) < 3 or (bias.size if bias else 1) == channels:
        return None
    return Violation(f"it holds {bias.size if bias else 'none'}, for {channels} channels")


@rule(
    "fully_connected.input",
    ops=[Op.FULLY_CONNECTED],
    requires="the first input is computed at run time",
    fix="Swap the operands and transpose the result, so that the constant becomes the weights.",
)
def dense_input(node: Node, scope: Scope) -> Violation | None:
    return Violation("it is a constant") if node.input(0).is_constant and computed_inputs(node) else None


rule(
    "fully_connected.weights_format",
    ops=[Op.FULLY_CONNECTED],
    requires="the weights are in the default format",
    fix="Convert without shuffled weights.",
)(shuffled_weights)


@rule(
    "fully_connected.keep_num_dims",
    ops=[Op.FULLY_CONNECTED],
    requires="keep_num_dims comes with an output of the input's rank",
    fix="Reshape the input to rank 2 before the layer.",
)
def dense_keeps_rank(node: Node, scope: Scope) -> Violation | None:
    if node.options.keep_num_dims and node.input(0).rank != node.output.rank:
        return Violation(f"{node.input(0).type_text} becomes {node.output.type_text}")
    return None


@rule(
    "lstm.operands",
    ops=[Op.LSTM],
    requires=f"a full LSTM has {listed(FULL_LSTM_SLOTS)} inputs and 1 output, and a basic one "
    "{} computed inputs, {} constants and {} outputs".format(*BASIC_LSTM_OPERANDS),
    fix="Convert the model again, or unroll the cell into FULLY_CONNECTED and elementwise ops.",
)
def lstm_operands(node: Node, scope: Scope) -> Violation | None:
    computed, outputs = len(computed_inputs(node)), len(node.outputs)
    if node.options.kernel_type == FULL_LSTM:
        fits = len(node.inputs) in FULL_LSTM_SLOTS and outputs == 1
    else:
        fits = (computed, len(node.present_inputs) - computed, outputs) == BASIC_LSTM_OPERANDS
    if fits:
        return None
    return Violation(f"it has {len(node.inputs)} inputs, {computed} computed, and {outputs} outputs")


rule("lstm.activation", ops=[Op.LSTM], requires="the activation is TANH", fix="Train the cell with tanh.")(
    activation_outside([Activation.TANH])
)


@rule(
    "lstm.basic",
    ops=[Op.LSTM],
    requires=f"a basic LSTM does not clip, and its gate depth is a multiple of {BASIC_LSTM_DEPTH_MULTIPLE}",
    fix="Use the full LSTM kernel.",
)
def basic_lstm(node: Node, scope: Scope) -> Violation | None:
    if node.options.kernel_type == FULL_LSTM:
        return None
    gates = node.outputs[3]
    if gates.shape and gates.shape[-1] % BASIC_LSTM_DEPTH_MULTIPLE:
        return Violation(f"the depth is {gates.shape[-1]}")
    return first_fault(
        f"{name} is {clip:g}" for name in ("cell_clip", "proj_clip") if (clip := node.options.fields[name])
    )


@rule(
    "resampler.shapes",
    ops=[RESAMPLER],
    requires="the image and the warp have rank 4 and one batch size, and the warp has 2 channels or more",
    fix="Give the warp as [batch, height, width, 2].",
    upstream=_CUSTOM,
)
def resampler_shapes(node: Node, scope: Scope) -> Violation | None:
    image, warp = node.input(0), node.input(1)
    if image.rank == warp.rank == 4 and image.shape[0] == warp.shape[0] and warp.shape[3] >= 2:
        return None
    return Violation(f"they are {image.type_text} and {warp.type_text}")
