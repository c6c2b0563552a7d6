"""The mixture-of-experts custom op, which has a delegate kernel of its own."""

from collections.abc import Iterator
from typing import Any

from delegatebench.backends import checks
from delegatebench.backends.checks import all_outputs, dtype_outside, each, inputs, joined, listed
from delegatebench.backends.rules import Scope, Violation
from delegatebench.errors import ModelError
from delegatebench.model import DType, Node

from ..ops import MOE, RULES

_UPSTREAM = "tflite/delegates/xnnpack/moe_delegate_kernel.cc: IsSupported, as ai-edge-litert 2.4.1 behaves"
_SIZES = ("num_experts", "num_active_experts", "model_dim", "hidden_dim")
_WEIGHT_TYPES = {"fp32": DType.FLOAT32, "int8": DType.INT8, "int4": DType.INT4}
_ACTIVATIONS = ("gelu", "gelu_tanh", "silu")
_FIRST_WEIGHT = 3


@RULES.rule(
    "moe.attributes",
    ops=[MOE],
    requires=f"{listed(_SIZES, 'and')} are positive and consistent, weight_type is {listed(_WEIGHT_TYPES)}, "
    f"and any activation is {listed(_ACTIVATIONS)}",
    fix="Export the layer again with these attributes, or as builtin ops.",
    upstream=_UPSTREAM,
)
def attributes(node: Node, scope: Scope) -> Violation | None:
    try:
        given: dict[str, Any] = {"activation": _ACTIVATIONS[0], **node.attributes()}
    except ModelError:
        return Violation("its options are not a FlexBuffer map")
    wrong = [
        name
        for name in _SIZES
        if not isinstance(given.get(name), int | float) or not 1 <= given[name] < 2**31
    ]
    choices = {"weight_type": tuple(_WEIGHT_TYPES), "activation": _ACTIVATIONS}
    wrong += [name for name, allowed in choices.items() if given.get(name) not in allowed]
    if wrong:
        return Violation(f"{wrong[0]} is {given.get(wrong[0], 'missing')}")
    experts, active, width, hidden = (int(given[name]) for name in _SIZES)
    if active > experts:
        return Violation(f"{active} of {experts} experts are active")
    return Violation("a weight has 2^31 values or more") if experts * width * hidden >= 2**31 else None


RULES.rule(
    "moe.type",
    ops=[MOE],
    requires="activations are float32 and expert indices are int32",
    fix="Quantize only the layer's weights, and cast the indices to int32.",
    upstream=_UPSTREAM,
)(
    checks.first_of(
        each(joined(inputs(input=0, routing_weight=1), all_outputs), dtype_outside([DType.FLOAT32])),
        each(inputs(index_list=2), dtype_outside([DType.INT32])),
    )
)


def _expected(node: Node) -> Iterator[tuple[dict[DType, int], bool]]:
    """For each weight input in turn: its size in each type allowed, and whether a multiple will do."""
    given = node.attributes()
    experts, _, width, hidden = (int(given[name]) for name in _SIZES)
    dtype, size = _WEIGHT_TYPES[given["weight_type"]], experts * width * hidden
    for rows in (hidden, hidden, width):
        packed = {DType.INT8: (size + 1) // 2} if dtype is DType.INT4 else {}
        yield {dtype: size, **packed}, False
        if dtype is not DType.FLOAT32:
            yield {DType.FLOAT32: experts * rows}, True
    yield {DType.FLOAT32: experts}, False


@RULES.rule(
    "moe.weights",
    ops=[MOE],
    requires="the weights and their scales are constants of the types and sizes that the attributes give",
    fix="Freeze the weights, and export them with attributes that match.",
    upstream=_UPSTREAM,
)
def weights(node: Node, scope: Scope) -> Violation | None:
    if attributes(node, scope):
        return None
    expected = list(_expected(node))
    count = _FIRST_WEIGHT + len(expected)
    if miscounted := checks.operand_counts(node, range(count, count + 1)):
        return miscounted
    for position, (sizes, in_groups) in enumerate(expected, _FIRST_WEIGHT):
        tensor = node.input(position)
        if found := checks.not_constant(tensor, scope):
            return Violation(f"input {position} {found}")
        size = sizes.get(tensor.dtype)
        if not size or not tensor.size or (tensor.size % size if in_groups else tensor.size != size):
            wanted = listed(f"{number} {dtype} values" for dtype, number in sizes.items())
            return Violation(f"input {position} is {tensor.type_text}, not {wanted}")
    return None
