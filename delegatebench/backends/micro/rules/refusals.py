"""TFLite Micro's complaints, sorted into rules that have a fix."""

import re

from delegatebench.backends import name_of
from delegatebench.backends.checks import FIXED_SHAPES, FLOATS
from delegatebench.backends.rules import (
    DOES_NOT_LOAD,
    NO_FALLBACK,
    ConverterFix,
    Rule,
    Scope,
    Verdict,
    Violation,
)
from delegatebench.backends.substitutes import QUANTIZE_FULLY, fix_for_type, substitute_among
from delegatebench.model import DType, Node, Op

from ..ops import METHODS

_substitute = substitute_among(METHODS)
_NO_UINT8 = ConverterFix(
    "Convert again to int8, with inference_input_type and inference_output_type of tf.int8.",
    pytorch=QUANTIZE_FULLY.pytorch,
)
_NO_FLOAT16 = ConverterFix("Convert without float16 weights: to int8, or to plain float32.")
_NO_STRINGS = "Handle text in the firmware, and give the model numbers."
_KERNEL_FIXES = {
    Op.CONCATENATION: "Join at most 10 tensors at a time, of one scale.",
    Op.STRIDED_SLICE: "Slice a tensor of rank at most 4, with fixed shapes, and add axes with RESHAPE.",
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: "Use a plain LSTM: four gates, no peepholes and no projection.",
}


def _rule(name: str, requires: str, fix: str, *, fails_later: bool = False) -> Rule:
    upstream = "none: seen in TFLite Micro's interpreter"
    return Rule(f"{name_of(__name__)}.{name}", requires, fix, upstream, fails_later=fails_later)


OP = _rule(
    "op",
    "TFLite Micro has a kernel for the op",
    "Express it with ops that TFLite Micro has, or write a kernel for it.",
)
TYPE = _rule("type", "its kernel has the types of the node's tensors", "Keep this node in int8 or float32.")
STATIC = _rule("shape.static", "its shapes, and the parameters that decide them, are fixed", FIXED_SHAPES)
KERNEL = _rule("kernel", "the node is within its kernel's limits", "Change the layer to fit.")
CRASH = _rule(
    "crash",
    "its kernel does not abort",
    "Change the layer. If it is quantized, calibrate again: kernels abort on scales that are far apart.",
)
LEFT_BEHIND = _rule(
    NO_FALLBACK,
    "TFLite Micro runs every node, since it has no fallback",
    "Fix each node that is left behind.",
    fails_later=True,
)
WHOLE = _rule(
    DOES_NOT_LOAD,
    "TFLite Micro loads every subgraph of the model, and runs it once",
    "Export only the signature that the firmware runs, with fixed shapes and without control flow.",
    fails_later=True,
)
RULES = (OP, TYPE, STATIC, KERNEL, CRASH, LEFT_BEHIND, WHOLE)

_OF_TYPES = re.compile(r"type|hybrid|\bgot [A-Z]", re.I)
_OF_SHAPES = re.compile(r"dynamic|constant|num_input_elements", re.I)


def refusal(node: Node, scope: Scope, said: str, *, has_crashed: bool) -> Verdict:
    """For a node that fails on its own. `said` is what TFLite Micro printed."""
    quoted = f"it says: {said}" if said else "it gives no reason"
    if node.kind not in METHODS:
        rule, violation = OP, Violation(f"it has no {node.label}", _substitute(node, scope))
    elif (types := _absent_types(node)) or _OF_TYPES.search(said):
        rule, violation = (
            TYPE,
            types or Violation(f"{_types_text(node)}, and {quoted}", _type_fix(node, scope)),
        )
    elif _OF_SHAPES.search(said):
        rule, violation = STATIC, Violation(quoted)
    elif has_crashed:
        rule, violation = CRASH, Violation(f"it ends the process, where {_types_text(node)}")
    else:
        rule, violation = KERNEL, Violation(quoted, _KERNEL_FIXES.get(node.op))
    return Verdict(
        (rule.reason(violation, scope.model),),
        lacks_op=rule is OP,
        one_converter_fix=isinstance(violation.fix, ConverterFix),
    )


def _absent_types(node: Node) -> Violation | None:
    """Those that its own words misname: it calls a uint8 model hybrid."""
    dtypes = {tensor.dtype for tensor in (*node.present_inputs, *node.outputs)}
    for dtype, fix in ((DType.UINT8, _NO_UINT8), (DType.FLOAT16, _NO_FLOAT16), (DType.STRING, _NO_STRINGS)):
        if dtype in dtypes:
            return Violation(f"it has none for {dtype}", fix)
    weights = node.optional_input(1)
    if weights and weights.is_constant and weights.quantization and node.input(0).dtype in FLOATS:
        return Violation("it has none for integer weights under float activations", QUANTIZE_FULLY)
    return None


def _types_text(node: Node) -> str:
    inputs, outputs = (
        ", ".join(t.type_text for t in side[:3]) for side in (node.present_inputs, node.outputs)
    )
    return f"the node takes {inputs} to {outputs}"


def _type_fix(node: Node, scope: Scope) -> str | None:
    if node.op in (Op.ARG_MAX, Op.ARG_MIN) and node.output.dtype is DType.INT64:
        return "Ask for int32 indices, as with output_type=tf.int32."
    computed = [tensor for tensor in (*node.present_inputs, *node.outputs) if not tensor.is_constant]
    if any(tensor.dtype is DType.INT64 for tensor in computed):
        return "Keep indices and counters in int32."
    if any(tensor.dtype is DType.INT8 for tensor in computed):
        return "Leave this node in float32 when quantizing."
    return next(filter(None, (fix_for_type(tensor, scope) for tensor in computed)), None)
