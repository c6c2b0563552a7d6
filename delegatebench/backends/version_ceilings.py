"""Rules on an op's version, with advice on what made the converter raise it."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from delegatebench.backends.rules import Check, RuleSet, Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES, NOT_16X8, NOT_SPARSE
from delegatebench.errors import ModelError
from delegatebench.model import DType, Node, Op, OpKind

_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
_RAISED_BY_RANK = (
    *(Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.PAD, Op.PADV2),
    *(Op.SLICE, Op.STRIDED_SLICE, Op.SUB, Op.TRANSPOSE),
)


def _reads(node: Node, *dtypes: DType) -> bool:
    return any(tensor.dtype in dtypes for tensor in node.present_inputs)


def _is_per_channel(node: Node) -> bool:
    tensors = (*node.present_inputs, *node.outputs)
    return any(tensor.quantization and tensor.quantization.per_channel for tensor in tensors)


# From tflite/tools/versioning/op_version.cc. The first that holds gives the fix.
_CAUSES: list[tuple[Callable[[Node], object], str]] = [
    (
        lambda node: any(
            tensor.dtype is DType.INT16 and tensor.quantization for tensor in node.present_inputs
        ),
        NOT_16X8,
    ),
    (lambda node: _reads(node, DType.INT4, DType.INT2), "Quantize weights to 8 bits."),
    (lambda node: any(tensor.sparsity for tensor in node.present_inputs), NOT_SPARSE),
    (
        lambda node: node.op in _WEIGHTED and _reads(node, DType.FLOAT32) and _reads(node, DType.INT8),
        "Replace dynamic-range quantization with full-integer quantization or float16 weights.",
    ),
    (
        lambda node: node.op in _RAISED_BY_RANK and any(tensor.rank > 4 for tensor in node.present_inputs),
        MERGE_AXES,
    ),
    (
        lambda node: node.op is Op.CONV_2D and node.input(0).shape[3:] != node.input(1).shape[3:],
        "Replace each grouped convolution with a SPLIT, one CONV_2D for each group and a CONCATENATION.",
    ),
    (
        lambda node: node.op is Op.TRANSPOSE_CONV and node.options.fused_activation_function,
        "Apply the activation as an op of its own.",
    ),
    (
        lambda node: node.op is Op.FULLY_CONNECTED and len(node.inputs) == 2,
        "Give the layer a bias, even of zeros.",
    ),
    (
        lambda node: (
            node.op is Op.STRIDED_SLICE and (node.options.ellipsis_mask or node.options.new_axis_mask)
        ),
        "Spell out every axis in the slice, and add axes with RESHAPE.",
    ),
    (lambda node: node.op is Op.GATHER and node.options.batch_dims, "Gather without batch_dims."),
    (
        lambda node: node.op is Op.MUL and node.input(0).scale * node.input(1).scale >= node.output.scale > 0,
        "Calibrate so that the output's scale exceeds the product of the inputs' scales.",
    ),
    (
        lambda node: node.op in (Op.QUANTIZE, Op.DEQUANTIZE) and _is_per_channel(node),
        "Quantize this tensor with a single scale.",
    ),
]


def _fix_for(node: Node) -> str | None:
    try:
        return next((fix for raised, fix in _CAUSES if raised(node)), None)
    except ModelError:  # A missing operand is another rule's to report.
        return None


def _raisers(scope: Scope) -> dict[Op, Node]:
    """The converter gives all nodes of an op the highest version that any of them needs."""
    raisers: dict[Op, Node] = {}
    for node in (node for subgraph in scope.model.subgraphs for node in subgraph.nodes):
        if node.version > 1 and node.op not in raisers and _fix_for(node):
            raisers[node.op] = node
    return raisers


def declare_ceilings(
    rules: RuleSet,
    ceilings: Mapping[int, Iterable[OpKind]],
    *,
    fix: str = "Compute every node of this op in float32: one of another type raises the version of all.",
    unless: Iterable[Callable[[Node, Scope], object]],
    upstream: str | None = None,
) -> None:
    """A rule for each ceiling.

    The converter raises a version for a type, a rank or a feature. So that the cause is reported once,
    these rules pass a node for which a check in `unless` finds something.
    """
    excuses = tuple(unless)

    def check(node: Node, scope: Scope, ceiling: int) -> Violation | None:
        if node.version <= ceiling or any(excuse(node, scope) for excuse in excuses):
            return None
        found, advice = f"it is version {node.version}", _fix_for(node)
        if not advice and (raiser := scope.derived(_raisers).get(node.op)):
            # With the same fix, advice counts this node among those that fixing the raiser wins.
            return Violation(f"{found}, since every {node.op} shares that of {raiser}", _fix_for(raiser))
        return Violation(found, advice)

    for ceiling, ops in ceilings.items():
        rules.rule(
            f"version.up_to_{ceiling}",
            ops=ops,
            requires=f"the op's version is at most {ceiling}",
            fix=fix,
            upstream=upstream,
        )(partial(check, ceiling=ceiling))


def refusal_among(checks: Mapping[OpKind, Check]) -> Check:
    """Each op's own check, for `unless`."""
    return lambda node, scope: checks[node.kind](node, scope) if node.kind in checks else None
