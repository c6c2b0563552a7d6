"""The vocabulary that every delegate's rules are built from.

`Operands` pick some of a node's tensors, a `Fault` says what is wrong with one tensor, and `each` joins
the two into a check: `each(inputs(filter=1), not_constant)`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from delegatebench.analysis.op_groups import REDUCERS
from delegatebench.backends.rules import Check, Scope, Violation
from delegatebench.model import Activation, DType, Node, Op, Tensor

# Some of a node's tensors, each with what a message calls it.
Operands: TypeAlias = Callable[[Node], Iterable[tuple[str, Tensor]]]
# What is wrong with a tensor, worded to follow its role: "is int16".
Fault: TypeAlias = Callable[[Tensor, Scope], str | None]
# Advice for that tensor, where there is better than the rule's.
Fix: TypeAlias = Callable[[Tensor, Scope], str | None]

FIXED_SHAPES = "Convert with fixed input shapes, so that every tensor's shape is stored in the file."

FLOATS = (DType.FLOAT32, DType.FLOAT16)
EIGHT_BIT = (DType.INT8, DType.UINT8)
RELU_FAMILY = (Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6)
WINDOW_OPTIONS = (
    "stride_h",
    "stride_w",
    "dilation_h_factor",
    "dilation_w_factor",
    "filter_height",
    "filter_width",
)
RANK_CHANGING_MASKS = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def listed(items: Iterable[object], last: str = "or") -> str:
    """As in a sentence: "a, b or c"."""
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def first_fault(faults: Iterable[str]) -> Violation | None:
    return next(map(Violation, faults), None)


def every_fault(faults: list[str]) -> Violation | None:
    return Violation(listed(faults, "and")) if faults else None


def inputs(**positions: int) -> Operands:
    """`inputs(filter=1, bias=2)` gives "the filter" and "the bias", leaving out any that the node omits."""
    return _picked({f"the {role.replace('_', ' ')}": position for role, position in positions.items()})


def inputs_at(*positions: int) -> Operands:
    """Like `inputs`, by number: "input 1" and "input 2"."""
    return _picked({f"input {position}": position for position in positions})


def _picked(roles: Mapping[str, int]) -> Operands:
    def operands(node: Node) -> list[tuple[str, Tensor]]:
        picked = []
        for role, position in roles.items():
            if position < len(node.inputs) and (tensor := node.inputs[position]):
                picked.append((role, tensor))
        return picked

    return operands


def by_op(table: Mapping[Any, Operands]) -> Operands:
    return lambda node: table[node.kind](node)


def all_inputs(node: Node) -> list[tuple[str, Tensor]]:
    return _numbered("input", node.inputs)


def all_outputs(node: Node) -> list[tuple[str, Tensor]]:
    return _numbered("output", node.outputs)


def joined(*parts: Operands) -> Operands:
    def operands(node: Node) -> list[tuple[str, Tensor]]:
        found: list[tuple[str, Tensor]] = []
        for part in parts:
            found += part(node)
        return found

    return operands


def _numbered(noun: str, tensors: tuple[Tensor | None, ...]) -> list[tuple[str, Tensor]]:
    if len(tensors) == 1:
        return [(f"the {noun}", tensors[0])] if tensors[0] else []
    return [(f"{noun} {position}", tensor) for position, tensor in enumerate(tensors) if tensor]


all_operands = joined(all_inputs, all_outputs)
input_and_outputs = joined(inputs(input=0), all_outputs)
# The shapes, axes and bounds that steer an op.
parameters = by_op(
    {
        **dict.fromkeys(REDUCERS, inputs(axis_list=1)),
        Op.EXPAND_DIMS: inputs(axis=1),
        Op.GATHER: inputs(axis=2),
        Op.PAD: inputs(padding_table=1),
        Op.PADV2: inputs(padding_table=1, padding_value=2),
        Op.RESHAPE: inputs(shape=1),
        Op.RESIZE_BILINEAR: inputs(size=1),
        Op.SLICE: inputs(begin=1, size=2),
        Op.SPLIT: inputs(axis=0),
        Op.STRIDED_SLICE: inputs(begin=1, end=2, stride=3),
        Op.TRANSPOSE: inputs(permutation=1),
        Op.TRANSPOSE_CONV: inputs(output_shape=0),
    }
)


def each(operands: Operands, fault: Fault, fix: Fix = lambda tensor, scope: None) -> Check:
    """Reports the first tensor at fault: the others would say the same."""

    def check(node: Node, scope: Scope) -> Violation | None:
        for role, tensor in operands(node):
            if found := fault(tensor, scope):
                return Violation(f"{role} {found}", fix(tensor, scope))
        return None

    return check


def dtype_outside(dtypes: Collection[DType]) -> Fault:
    return lambda tensor, scope: None if tensor.dtype in dtypes else f"is {tensor.dtype}"


def rank_outside(low: int, high: int) -> Fault:
    return lambda tensor, scope: None if low <= tensor.rank <= high else f"has rank {tensor.rank}"


def empty(tensor: Tensor, scope: Scope) -> str | None:
    return f"is empty, of shape {list(tensor.shape)}" if min(tensor.shape, default=1) <= 0 else None


def shape_outside(low: int, high: int) -> Fault:
    """A rank outside the bounds, or an empty dimension."""
    wrong_rank = rank_outside(low, high)
    return lambda tensor, scope: wrong_rank(tensor, scope) or empty(tensor, scope)


def not_constant(tensor: Tensor, scope: Scope) -> str | None:
    if tensor.is_constant:
        return None
    producer = scope.subgraph.producer(tensor)
    return f"is computed by {producer.label}" if producer else "is given at run time"


def quantization_text(tensor: Tensor) -> str:
    if tensor.block_quantization:
        return f"blocks of {tensor.block_quantization.block_size}"
    if not (quantization := tensor.quantization):
        return "no quantization"
    if quantization.per_channel:
        return f"{len(quantization.scales)} scales along axis {quantization.axis}"
    return parameters_text(tensor)


def parameters_text(tensor: Tensor) -> str:
    """The runtime's per-tensor `params`, with enough digits to tell any two apart."""
    return f"scale {tensor.scale:.9g} and zero point {tensor.zero_point}"


def dtypes_text(operands: Iterable[tuple[str, Tensor]]) -> str:
    return listed((f"{role} is {tensor.dtype}" for role, tensor in operands), "and")


def same_dtype(operands: Operands) -> Check:
    return alike(operands, lambda tensor: f"is {tensor.dtype}")


def same_quantization(operands: Operands) -> Check:
    return alike(operands, lambda tensor: f"has {parameters_text(tensor)}")


def alike(operands: Operands, describe: Callable[[Tensor], str]) -> Check:
    """The operands must all have one description."""

    def check(node: Node, scope: Scope) -> Violation | None:
        roles: dict[str, str] = {}
        for role, tensor in operands(node):
            roles.setdefault(describe(tensor), role)
        if len(roles) < 2:
            return None
        return Violation(", but ".join([f"{role} {text}" for text, role in roles.items()][:2]))

    return check


def when(applies: Callable[[Node, Scope], object], check: Check) -> Check:
    return lambda node, scope: check(node, scope) if applies(node, scope) else None


def first_of(*checks: Check) -> Check:
    """For checks that each make sense only once the earlier ones pass."""
    return lambda node, scope: next(filter(None, (check(node, scope) for check in checks)), None)


def activation_outside(allowed: Collection[Activation]) -> Check:
    def check(node: Node, scope: Scope) -> Violation | None:
        activation = node.options.fields.get("fused_activation_function", Activation.NONE)
        return None if activation in allowed else Violation(f"it is {activation.name}")

    return check


def positive_options(*names: str) -> Check:
    """Of these options, those that the node has must be above zero."""
    return lambda node, scope: every_fault(
        [f"{name} is {value}" for name in names if (value := node.options.fields.get(name, 1)) <= 0]
    )


def operand_counts(node: Node, input_counts: range, output_counts: range = range(1, 2)) -> Violation | None:
    for noun, count, allowed in (
        ("input", len(node.inputs), input_counts),
        ("output", len(node.outputs), output_counts),
    ):
        if count not in allowed:
            bound = (
                f"needs at least {allowed[0]}" if count < allowed[0] else f"may have at most {allowed[-1]}"
            )
            return Violation(f"it has {counted(count, noun)}, and {bound}")
    return None


def integers(tensor: Tensor) -> list[int] | None:
    """A constant index tensor's elements; None for any other, which is another rule's to report."""
    if tensor.is_constant and tensor.dtype in (DType.INT32, DType.INT64):
        return [int(element) for element in tensor.value().flat]
    return None


def has_bias(node: Node, scope: Scope) -> Violation | None:
    return (
        Violation("it has no bias") if node.optional_input(2) is None else operand_counts(node, range(3, 4))
    )


def padding_table(node: Node, scope: Scope) -> Violation | None:
    """Two amounts for each dimension, none negative."""
    table, rank = node.input(1), node.input(0).rank
    if table.shape != (rank, 2):
        return Violation(f"it is {table.type_text} for an input of rank {rank}", FIXED_SHAPES)
    least = min(integers(table) or [0])
    return Violation(f"one is {least}") if least < 0 else None


def one_for_each_axis(operands: Operands) -> Check:
    """The operands are vectors as long as the rank of input 0."""

    def check(node: Node, scope: Scope) -> Violation | None:
        rank = node.input(0).rank
        return first_fault(
            f"{role} is {tensor.type_text} for an input of rank {rank}"
            for role, tensor in operands(node)
            if tensor.shape != (rank,)
        )

    return check


def masks_set(*names: str, report: Callable[[list[str]], Violation | None] = first_fault) -> Check:
    return lambda node, scope: report(
        [f"{name} is {mask}" for name in names if (mask := node.options.fields[name])]
    )


rank_changing_masks = masks_set(*RANK_CHANGING_MASKS, report=every_fault)


def shuffled_weights(node: Node, scope: Scope) -> Violation | None:
    return Violation("they are shuffled") if node.options.weights_format else None


def beta_not_one(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.beta == 1 else Violation(f"it is {node.options.beta:g}")


def no_options(node: Node, scope: Scope) -> Violation | None:
    return None if node.options.stored else Violation("the file gives none")


def dequantizes_fp16_constant(node: Node, scope: Scope) -> bool:
    source = node.optional_input(0) if node.op is Op.DEQUANTIZE else None
    return source is not None and source.is_constant and source.dtype is DType.FLOAT16
