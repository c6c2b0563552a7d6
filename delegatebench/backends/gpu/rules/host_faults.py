"""Faults that no rule predicts for a phone: those of one build or its shader language, or of some values."""

from delegatebench.analysis.op_groups import PADS
from delegatebench.backends.checks import integers
from delegatebench.backends.rules import Scope
from delegatebench.model import Activation, DType, Node, Op

from ..ops import BINARY, LANES, NEVER_NEGATIVE

_BUILD = "The accelerator of ai-edge-litert 2.4.1 for Linux"
_ELSEWHERE = "check the outputs with --engine numpy, or measure elsewhere with --device."


def looks_up_blocks(node: Node) -> bool:
    return node.op is Op.EMBEDDING_LOOKUP and any(tensor.block_quantization for tensor in node.present_inputs)


def host_fault(node: Node, scope: Scope) -> str | None:
    if node.composite:
        return f"{_BUILD} crashes on every composite that it takes. Export without composites, {_ELSEWHERE}"
    if looks_up_blocks(node):
        return f"{_BUILD} crashes on an embedding table in blocks. Quantize the table per row, {_ELSEWHERE}"
    if invalid := _invalid_shader(node):
        return f"{_BUILD} writes an invalid WebGPU shader for {invalid[0]}. {invalid[1]}, {_ELSEWHERE}"
    if _picks_padding(node, scope):
        return (
            f"{_BUILD} gives an index past the end where all of an ARG_MAX's values are low, and their "
            f"number is no multiple of {LANES}. Put a SOFTMAX first, or check real inputs with `diff --data`."
        )
    return None


def _invalid_shader(node: Node) -> tuple[str, str] | None:
    """What the node is, and the way out."""
    if not (node.outputs and node.present_inputs):
        return None
    source, computed = node.present_inputs[0], [each for each in node.present_inputs if not each.is_constant]
    is_integer = source.dtype.numpy.kind in "iub" and (source.dtype is DType.INT16 or not source.quantization)
    if node.op in PADS and is_integer:
        return "padding of integers or bools", "Pad with CONCATENATION"
    if (
        node.op is Op.CUMSUM
        and source.shape[:1] == (1,)
        and source.rank == 4
        and integers(node.input(1)) == [0]
    ):
        return "a sum along a batch of 1", "Remove the op"
    if node.op not in BINARY:
        return None
    if (
        is_integer
        and node.options.fields.get("fused_activation_function", Activation.NONE) != Activation.NONE
    ):
        return "an activation on integers", "Clamp with MAXIMUM and MINIMUM"
    constants = (each for each in node.present_inputs if each.is_constant and each.size > 1)
    if is_integer and node.output.shape[:1] == (1,) and any(each.shape[0] > 1 for each in constants):
        return "an integer constant of lower rank", "Give it the other operand's rank"
    if source.quantization and not is_integer and len({tensor.rank for tensor in computed}) > 1:
        return "quantized operands of different ranks", "Give them one rank with RESHAPE"
    return None


def _picks_padding(node: Node, scope: Scope) -> bool:
    """The last axis is stored in whole groups of lanes, and the spare ones are compared too."""
    if node.op is not Op.ARG_MAX:
        return False
    source = node.input(0)
    producer = scope.subgraph.producer(source)
    if source.rank < 2 or (producer and producer.op in NEVER_NEGATIVE):
        return False
    return integers(node.input(1)) in ([-1], [source.rank - 1]) and source.shape[-1] % LANES > 0
