"""The classic policy, in a runtime that gives up on a model where the interpreter would fall back."""

from collections.abc import Sequence

from delegatebench import codes
from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import NO_FALLBACK, Reason, Violation
from delegatebench.backends.tflite_gpu.policy import GpuPolicy
from delegatebench.backends.ties import first_after_sorting
from delegatebench.model import Node, Op
from delegatebench.notices import Notice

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
_OP_CODE = RULES.cited(
    "compile.op_code",
    requires="LiteRT's own loader knows every op, since the accelerator runs only under it",
    fix="Express the branches with IF.",
    upstream=WHEEL,
    fails_later=True,
)
_LEFT_BEHIND = RULES.cited(
    NO_FALLBACK,
    requires="the accelerator takes every node, if the app asks for the GPU alone",
    fix="Have it take this node too, or ask for the CPU as well and set options.cpu_fallback=true.",
    upstream="litert/runtime/compiled_model.cc: LiteRtCompiledModelT::Create",
    fails_later=True,
)
_NEEDS_CPU = codes.declare(
    f"{RULES.backend}.needs_cpu",
    "Nodes are left, so an app that asks for the GPU alone cannot load the model.",
)


class AcceleratorPolicy(GpuPolicy):
    def first_among(self, sizes: Sequence[int]) -> int:
        return first_after_sorting(sizes)

    def left_behind(self, options: OptionValues) -> Reason | None:
        return None if options["cpu_fallback"] else _LEFT_BEHIND.reason(Violation("cpu_fallback is off"))

    def left_behind_notice(self, nodes: str) -> Notice:
        return Notice(
            _NEEDS_CPU,
            f"An app that asks for the GPU alone cannot load this model, since the accelerator leaves "
            f"{nodes}. Ask for the CPU too. options.cpu_fallback=false makes this a failure.",
        )

    def fatal(self, node: Node, why_dynamic: str | None) -> Reason | None:
        if variable := next((tensor for tensor in node.present_inputs if tensor.is_variable), None):
            return _VARIABLE.reason(Violation(f'"{variable.name}" is one'))
        if node.op is Op.STABLEHLO_CASE:
            return _OP_CODE.reason(Violation(f"it refuses {node.label}"))
        return _DYNAMIC.reason(Violation(f"it {why_dynamic}")) if why_dynamic else None
