"""The classic policy, in a runtime that gives up on a model where the interpreter would fall back."""

from collections.abc import Sequence

from delegatebench.backends.rules import Reason, Violation
from delegatebench.backends.tflite_gpu.policy import GpuPolicy
from delegatebench.backends.ties import first_after_sorting
from delegatebench.model import Node

from .ops import RULES, WHEEL

_VARIABLE = RULES.cited(
    "compile.variable",
    requires="no tensor is a variable, as the state of a fused LSTM, RNN or SVDF is",
    fix="Unroll the layer, or pass its state in and out as inputs and outputs of the model.",
    upstream="litert/core/model/model_load.cc: UnpackTensor",
    fails_later=True,
)
_DYNAMIC = RULES.cited(
    "compile.dynamic",
    requires="no tensor's size depends on run-time values, since nothing falls back to the CPU then",
    fix="Make the shape operands constant: convert with fixed input shapes and a fixed batch size.",
    upstream=WHEEL,
    fails_later=True,
)


class AcceleratorPolicy(GpuPolicy):
    def first_among(self, sizes: Sequence[int]) -> int:
        return first_after_sorting(sizes)

    def fatal(self, node: Node, why_dynamic: str | None) -> Reason | None:
        if variable := next((tensor for tensor in node.present_inputs if tensor.is_variable), None):
            return _VARIABLE.reason(Violation(f'"{variable.name}" is one'))
        return _DYNAMIC.reason(Violation(f"it {why_dynamic}")) if why_dynamic else None
