"""Nodes that the accelerator takes and runs without a word, and computes wrongly."""

from functools import partial

from delegatebench.backends.rules import WRONG_RESULT, Scope, Violation
from delegatebench.backends.tflite_gpu.rules.parsing import as_bhwc
from delegatebench.model import Node, Op

from ..ops import PARSERS, WHEEL, rule

_wrong = partial(rule, fails_later=True, upstream=WHEEL)


@_wrong(
    f"{WRONG_RESULT}.dense_input",
    ops=[Op.FULLY_CONNECTED],
    requires="the input has two or more axes, and the last is as long as a row of the weights",
    fix="Flatten the input to [batch, features] with a RESHAPE that the converter keeps, or use CONV_2D.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_input(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    if as_bhwc(source.shape)[3] != weights.shape[-1]:
        return Violation(f"they are {source.type_text} and {weights.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.dense_output",
    ops=[Op.FULLY_CONNECTED],
    requires="with quantized weights, the output keeps the input's leading axes",
    fix="Flatten the input to [batch, features] with a RESHAPE that the converter keeps.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_output(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    is_quantized = weights.is_constant and (weights.quantization or weights.block_quantization)
    moves_rows = as_bhwc(source.shape)[:3] != as_bhwc(node.output.shape)[:3]
    if is_quantized and moves_rows and not dense_input(node, scope):
        return Violation(f"{source.type_text} becomes {node.output.type_text}")
    return None
