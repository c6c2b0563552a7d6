"""Rules that span op families: operand counts, and the types, quantization and rank of any tensor."""

from collections.abc import Iterable

from delegatebench.backends import checks
from delegatebench.backends.checks import Operands, all_operands, all_outputs, each, inputs, joined, listed
from delegatebench.backends.rules import Fix, Scope, Violation
from delegatebench.backends.substitutes import fix_for_type
from delegatebench.model import Activation, Node, Op, OpKind, Tensor

from .. import ops as kinds
from ..ops import MAX_RANK, RULES, SUB_BYTE, TYPES, at, is_quantized, kind_of

_MANY = 2**31
_INPUT_COUNTS: dict[OpKind, range] = {
    **dict.fromkeys(
        (*kinds.UNARY, *kinds.CONVERSIONS, *kinds.SOFTMAXES, *kinds.POOLS, *kinds.BLOCK_MOVES), range(1, 2)
    ),
    **dict.fromkeys((*kinds.BINARY, *kinds.REDUCTIONS), range(2, 3)),
    **dict.fromkeys((Op.EXPAND_DIMS, Op.GATHER_ND, Op.PAD, Op.SPLIT, Op.TRANSPOSE), range(2, 3)),
    **dict.fromkeys((Op.PADV2, Op.SLICE, Op.STABLEHLO_CLAMP), range(3, 4)),
    **dict.fromkeys((Op.FULLY_CONNECTED, Op.GATHER), range(2, 4)),
    **dict.fromkeys(kinds.MATMULS, range(2, _MANY)),
    **dict.fromkeys(kinds.ATTENTIONS, range(3, _MANY)),
    Op.CONCATENATION: range(1, _MANY),
    Op.RESHAPE: range(1, 3),
    Op.STRIDED_SLICE: range(4, 5),
}
_DATA: dict[OpKind, Operands] = {
    **dict.fromkeys((*kinds.COPIES, *kinds.REDUCTIONS), checks.input_and_outputs),
    **dict.fromkeys(kinds.GATHERS, checks.input_and_outputs),
    **dict.fromkeys(kinds.MATMULS, joined(inputs(left_operand=0, right_operand=1), all_outputs)),
    **dict.fromkeys(
        (*kinds.CONVOLUTIONS, Op.FULLY_CONNECTED), joined(checks.input_and_outputs, inputs(filter=1, bias=2))
    ),
    **dict.fromkeys(kinds.ATTENTIONS, joined(inputs(query=0, key=1, value=2), all_outputs)),
    Op.SPLIT: joined(inputs(input=1), all_outputs),
}
_PER_CHANNEL_INPUTS: dict[OpKind, tuple[int, ...]] = {
    **dict.fromkeys((*kinds.MATMULS, Op.DEPTHWISE_CONV_2D), (1,)),
    **dict.fromkeys((Op.CONV_2D, Op.FULLY_CONNECTED), (1, 2)),
}
_COMPOSITES = (kinds.RUNTIME_BMM, *kinds.ATTENTIONS)
_FUSED = (*checks.RELU_FAMILY, Activation.TANH)


def data(node: Node) -> Iterable[tuple[str, Tensor]]:
    """The tensors that the node computes with, without its shapes, axes and indices."""
    if node.op is Op.STABLEHLO_COMPOSITE and kind_of(node) not in _COMPOSITES:
        return ()
    return _DATA.get(kind_of(node), all_operands)(node)


def has_known_types(node: Node) -> bool:
    """If not, rules about the mix of types have nothing to add."""
    return all(tensor.dtype in TYPES for _, tensor in data(node))


@RULES.rule(
    "composite.name",
    ops=[Op.STABLEHLO_COMPOSITE],
    requires=f"the composite is {listed(_COMPOSITES)}",
    fix="Nothing, if its decomposition is supported: YNNPACK inlines a composite that it refuses.",
)
def composite_name(node: Node, scope: Scope) -> Violation | None:
    return None if kind_of(node) in _COMPOSITES else Violation(f"it is {kind_of(node)}")


@RULES.rule(
    "operand_count",
    ops=[*_INPUT_COUNTS, Op.STABLEHLO_COMPOSITE],
    requires="the node has its op's usual number of inputs and outputs",
    fix="Convert the model again with a current converter.",
)
def operand_count(node: Node, scope: Scope) -> Violation | None:
    if (counts := _INPUT_COUNTS.get(kind_of(node))) is None:
        return None
    return checks.operand_counts(node, counts, range(1, _MANY if node.op is Op.SPLIT else 2))


RULES.rule(
    "type",
    requires=f"tensors are {listed(TYPES)}",
    fix="Compute this op in float32, or quantize it to int8.",
    upstream=at("utils.cc: IsTensorSupported"),
)(each(data, checks.dtype_outside(TYPES), fix_for_type))


def _part_of_a_byte(tensor: Tensor, scope: Scope) -> str | None:
    row = tensor.shape[-1] if tensor.shape else 1
    return f"is {tensor.type_text}" if tensor.dtype in SUB_BYTE and row * tensor.dtype.bits % 8 else None


RULES.rule(
    "type.whole_bytes",
    ops=[op for op in kinds.OPS if op not in kinds.CONVOLUTIONS],  # Those refuse such a tensor of any length.
    requires=f"each row of an {listed(SUB_BYTE)} tensor fills whole bytes",
    fix="Pad the last dimension to a multiple of 4, or quantize to int8.",
    upstream=at("utils.cc: IsTensorSupported"),
)(each(data, _part_of_a_byte))


@RULES.rule(
    "quantization.layout",
    requires="quantization is per tensor, or per channel for weights and for any bias but a depthwise one",
    fix="Quantize this tensor per tensor.",
    upstream=at("utils.cc: IsSupportedQuantization"),
)
def quantization_layout(node: Node, scope: Scope) -> Violation | None:
    weights = [node.optional_input(position) for position in _PER_CHANNEL_INPUTS.get(kind_of(node), ())]
    indices = inputs(index_tensor=1)(node) if node.op in kinds.GATHERS else ()
    for role, tensor in (*data(node), *indices):
        per_channel = tensor.quantization and tensor.quantization.per_channel
        if not is_quantized(tensor) or not (
            tensor.block_quantization or (per_channel and tensor not in weights)
        ):
            continue
        found = f"{role} has {checks.quantization_text(tensor)}"
        if tensor.block_quantization:
            return Violation(found, "Quantize the weights per channel rather than in blocks.")
        if node.op is Op.DEPTHWISE_CONV_2D:
            return Violation(
                found,
                Fix(
                    "Convert with _experimental_disable_per_channel=True, or leave this op in float32.",
                    pytorch="Quantize it with TENSORWISE granularity, or leave this op in float32.",
                ),
            )
        return Violation(found)
    return None


RULES.rule(
    "type.unchanged",
    ops=[
        *(*kinds.UNARY, *kinds.SOFTMAXES, *kinds.POOLS, *kinds.REDUCTIONS, *kinds.COPIES, *kinds.GATHERS),
        *(Op.CONCATENATION, Op.STABLEHLO_CLAMP),
    ],
    requires="the output has the input's type",
    fix="Change the type in an op of its own, with CAST, QUANTIZE or DEQUANTIZE.",
)(checks.when(lambda node, scope: has_known_types(node), checks.same_dtype(data)))


def _quantization(tensor: Tensor) -> str:
    return f"has {checks.parameters_text(tensor) if is_quantized(tensor) else 'no quantization'}"


RULES.rule(
    "quantization.unchanged",
    ops=[*kinds.POOLS, *kinds.REDUCTIONS, *kinds.COPIES],
    requires="the output has the input's scale and zero point",
    fix="Leave this op in float32; for a MEAN over height and width, use AVERAGE_POOL_2D, which keeps them.",
    upstream=at("utils.cc: QuantizationParamsEqual"),
)(
    checks.when(
        lambda node, scope: not checks.same_dtype(data)(node, scope), checks.alike(data, _quantization)
    )
)

RULES.rule(
    "fused_activation",
    ops=[
        *(Op.ADD, Op.DIV, Op.MUL, Op.SUB, Op.CONCATENATION, Op.FULLY_CONNECTED),
        *(*kinds.CONVOLUTIONS, *kinds.POOLS),
    ],
    requires=f"the fused activation is {listed(activation.name for activation in _FUSED)}",
    fix="Apply the activation as an op of its own.",
    upstream=at("utils.cc: IsActivationSupported"),
)(checks.activation_outside(_FUSED))

RULES.rule(
    "prepare.rank",
    requires=f"tensors have rank at most {MAX_RANK}",
    fix=f"Merge adjacent dimensions, to stay within rank {MAX_RANK}.",
    upstream=at("ynnpack_delegate.cc: BuildSubgraphAndRuntime"),
    fails_later=True,
)(each(data, checks.rank_outside(0, MAX_RANK)))
