"""The shared predicate, and where this delegate differs from Metal."""

from functools import partial

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends import name_of
from delegatebench.backends.checks import all_inputs, all_operands, each, first_fault, integers, when
from delegatebench.backends.rules import Check, Scope, Violation
from delegatebench.backends.tflite_gpu import SHARED_RULES
from delegatebench.backends.tflite_gpu.ops import SELECTS
from delegatebench.model import Node, Op

from .options import PRIORITIES, uses_opengl

RULES = SHARED_RULES.under(name_of(__name__))

_FOLDER = "tflite/delegates/gpu"
_SPLITS = (Op.SPLIT, Op.SPLIT_V)
_WITHOUT_SHADER = (
    *(*COMPARISONS, *SELECTS, *_SPLITS, Op.BATCH_MATMUL, Op.CAST, Op.CUMSUM, Op.GATHER, Op.LOGICAL_AND),
    *(Op.ONE_HOT, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_PROD, Op.SIGN, Op.SUM, Op.TRANSPOSE, Op.UNPACK),
)

_failure = partial(RULES.rule, fails_later=True)


def _on_opengl(check: Check) -> Check:
    return when(lambda node, scope: uses_opengl(scope.options), check)


@RULES.rule(
    "split.opencl",
    ops=_SPLITS,
    requires="the phone has OpenCL, whichever backend is forced",
    fix="Use SLICE once for each output.",
    upstream=f"{_FOLDER}/delegate.cc: DelegatePrepare",
)
def split_needs_opencl(node: Node, scope: Scope) -> Violation | None:
    return None if scope.options["has_opencl"] else Violation("has_opencl is false")


@_failure(
    "opengl.shader",
    ops=_WITHOUT_SHADER,
    requires="OpenGL, where it is used, has a shader for the op",
    fix="Run on OpenCL, or keep this op out of the model.",
    upstream=f"{_FOLDER}/gl/kernels/registry.cc: Registry",
)
@_on_opengl
def lacks_shader(node: Node, scope: Scope) -> Violation | None:
    becomes_reshape = node.op in (*_SPLITS, Op.UNPACK) and len(node.outputs) == 1
    becomes_convolution = node.op is Op.BATCH_MATMUL and node.input(1).is_constant
    return None if becomes_reshape or becomes_convolution else Violation(f"it has none for {node.op}")


_failure(
    "opengl.constant",
    ops=[Op.CONCATENATION, Op.DEQUANTIZE, Op.PACK],
    requires="on OpenGL, which has no shader for a constant, the op's inputs are computed at run time",
    fix="Run on OpenCL, or pass the constant in as an input.",
    upstream=f"{_FOLDER}/gl/kernels/registry.cc: Registry",
)(_on_opengl(each(all_inputs, lambda tensor, scope: "is a constant" if tensor.is_constant else None)))


@_failure(
    "opengl.mean",
    ops=[Op.MEAN],
    requires="on OpenGL, the mean is over an image's height and width",
    fix="Run on OpenCL, or use AVERAGE_POOL_2D.",
    upstream=f"{_FOLDER}/gl/kernels/mean.cc: GenerateCode",
)
@_on_opengl
def mean_axes(node: Node, scope: Scope) -> Violation | None:
    source, axes = node.input(0), integers(node.input(1))
    if axes is None or (source.rank == 4 and {axis % 4 for axis in axes} == {1, 2}):
        return None
    return Violation(f"it is over axes {axes} of {source.type_text}")


@_failure(
    "opengl.batch",
    requires="on OpenGL, all tensors that are computed at run time have the same first axis",
    fix="Run on OpenCL, or keep a batch axis of 1 on every tensor.",
    upstream=f"{_FOLDER}/common/model.cc: CheckBatchSizeForAllValues",
)
@_on_opengl
def one_batch(node: Node, scope: Scope) -> Violation | None:
    computed = [tensor for _, tensor in all_operands(node) if tensor.rank and not tensor.is_constant]
    return first_fault(
        f"they are {computed[0].type_text} and {tensor.type_text}"
        for tensor in computed
        if tensor.shape[0] != computed[0].shape[0]
    )


@_failure(
    "options.opencl",
    requires="OpenCL is forced only where the phone has it",
    fix="Leave force_backend unset.",
    upstream=f"{_FOLDER}/delegate.cc: DelegateKernelCore::Setup",
)
def forced_opencl(node: Node, scope: Scope) -> Violation | None:
    is_missing = scope.options["force_backend"] == "opencl" and not scope.options["has_opencl"]
    return Violation("has_opencl is false") if is_missing else None


@_failure(
    "options.priorities",
    requires="no priority is given twice, and only the last ones are auto",
    fix="Give inference_priority1 alone, and leave the other two at auto.",
    upstream=f"{_FOLDER}/api.cc: IsValid",
)
def valid_priorities(node: Node, scope: Scope) -> Violation | None:
    if scope.options["allow_precision_loss"] is not None:
        return None
    given = [scope.options[name] for name in PRIORITIES]
    chosen = [priority for priority in given if priority != "auto"]
    if len(set(chosen)) == len(chosen) and given[: len(chosen)] == chosen:
        return None
    return Violation(f"they are {', '.join(given)}")
