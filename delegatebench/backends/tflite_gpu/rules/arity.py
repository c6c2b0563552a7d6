"""Rules on how many operands a node has, and how many of them are computed at run time."""

from collections.abc import Iterable
from dataclasses import dataclass

from delegatebench.backends.checks import listed
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import Node, Op, OpKind
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, MAX_UNPOOL, TRANSPOSE_CONV_BIAS

from ..ops import BINARY, CONVOLUTIONS, PADS, POOLS, REDUCTIONS, RESAMPLER, RESIZES, SELECTS, UNARY, rule

_FOLD = "Export with fixed shapes and frozen values, so that the converter folds what is constant."
_OTHERS_WITH_ONE_INPUT = (
    *(Op.CAST, Op.DEPTH_TO_SPACE, Op.HARD_SWISH, Op.QUANTIZE, Op.RESHAPE, Op.SPACE_TO_DEPTH),
    *(Op.TILE, Op.TRANSPOSE, *POOLS, *RESIZES),
)


@dataclass(frozen=True)
class _Arity:
    """None is any number. `present` leaves out omitted inputs, which `slots` and `min_slots` count."""

    present: int | None = None
    slots: int | None = None
    min_slots: int = 0
    outputs: int | None = 1


ARITIES: dict[OpKind, _Arity] = {
    **dict.fromkeys(UNARY, _Arity(present=1)),
    **dict.fromkeys((*BINARY, *REDUCTIONS, Op.GATHER), _Arity(present=2)),
    **dict.fromkeys((*_OTHERS_WITH_ONE_INPUT, Op.DENSIFY, MAX_UNPOOL, RESAMPLER), _Arity()),
    **dict.fromkeys((*CONVOLUTIONS, *PADS), _Arity(min_slots=2)),
    **dict.fromkeys((Op.ADD, Op.ADD_N, Op.MUL), _Arity(slots=2, outputs=None)),
    **dict.fromkeys((Op.BATCH_MATMUL, Op.CUMSUM), _Arity(slots=2)),
    **dict.fromkeys(SELECTS, _Arity(slots=3)),
    Op.DEQUANTIZE: _Arity(slots=1),
    Op.ONE_HOT: _Arity(slots=4),
    Op.SLICE: _Arity(min_slots=3, outputs=None),
    Op.STRIDED_SLICE: _Arity(min_slots=4, outputs=None),
    MAX_POOL_WITH_ARGMAX: _Arity(outputs=2),
    TRANSPOSE_CONV_BIAS: _Arity(min_slots=2, outputs=None),
}


def computed_inputs(node: Node) -> list[int]:
    return [position for position, tensor in enumerate(node.inputs) if tensor and not tensor.is_constant]


@rule(
    "operands",
    ops=ARITIES,
    requires="the node has as many inputs and outputs as its parser expects",
    fix="Convert the model again.",
)
def operand_counts(node: Node, scope: Scope) -> Violation | None:
    arity, slots = ARITIES[node.kind], len(node.inputs)
    if slots < arity.min_slots:
        return Violation(f"it has {slots} inputs, not {arity.min_slots} or more")
    for count, wanted in ((len(node.present_inputs), arity.present), (slots, arity.slots)):
        if wanted not in (None, count):
            fix = "Sum two tensors at a time, with ADD." if node.op is Op.ADD_N else None
            return Violation(f"it has {count} inputs, not {wanted}", fix)
    if arity.outputs not in (None, len(node.outputs)):
        return Violation(f"it has {len(node.outputs)} outputs, not {arity.outputs}")
    return None


def _declare_computed(name: str, counts: tuple[int, ...], ops: Iterable[OpKind]) -> None:
    @rule(
        f"runtime_inputs.{name}",
        ops=ops,
        requires=f"the number of inputs computed at run time is {listed(counts)}",
        fix=_FOLD,
    )
    def check(node: Node, scope: Scope) -> Violation | None:
        computed = computed_inputs(node)
        if len(computed) in counts:
            return None
        return Violation(f"it is {len(computed)} (inputs {computed})" if computed else "all are constants")


_declare_computed("none", (0,), [Op.DENSIFY])
_declare_computed("one", (1,), [*UNARY, *REDUCTIONS, *PADS, *_OTHERS_WITH_ONE_INPUT, MAX_POOL_WITH_ARGMAX])
_declare_computed("one_or_two", (1, 2), [*BINARY, *CONVOLUTIONS, Op.GATHER, Op.FULLY_CONNECTED])
_declare_computed("two", (2,), [MAX_UNPOOL, RESAMPLER])
