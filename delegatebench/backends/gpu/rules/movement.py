"""Rules on ops that slice, pad, gather and rearrange."""

from delegatebench.backends.checks import RANK_CHANGING_MASKS, integers
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.ops import COMPATIBILITY
from delegatebench.backends.tflite_gpu.rules.movement import gather_indices
from delegatebench.backends.tflite_gpu.rules.parsing import reverse_slice
from delegatebench.model import DType, Node, Op

from ..ops import adopt, rule
from .tensors import tensor_type

for _name in (
    *("strided_slice.masks", "pad.table", "mirror_pad.mode", "block_size", "resize_bilinear.corners"),
    "one_hot.axis",
):
    adopt(_name)

rule(
    "strided_slice.strides",
    ops=[Op.STRIDED_SLICE],
    requires="strides are positive",
    fix="Reverse with REVERSE_V2, and slice the result.",
)(reverse_slice)

rule(
    "transpose.rank",
    ops=[Op.TRANSPOSE],
    requires="the input has rank 2 or more",
    fix="Remove the op; it changes nothing.",
)(lambda node, scope: Violation(f"it is {node.input(0).type_text}") if node.input(0).rank < 2 else None)


@rule(
    "strided_slice.bounds",
    ops=[Op.STRIDED_SLICE],
    requires="each axis has a begin and an end that lie inside it, since the GPU does not clamp them",
    fix="End each range at the axis's length, not past it, or use SLICE.",
)
def slice_bounds(node: Node, scope: Scope) -> Violation | None:
    shape, options = node.input(0).shape, node.options
    begins, ends, strides = (integers(node.input(position)) for position in (1, 2, 3))
    if begins is None or ends is None or strides is None or min(strides, default=1) <= 0:
        return None
    if any(options.fields[mask] for mask in RANK_CHANGING_MASKS):
        return None
    skipped = len(shape) - len(begins)  # Upstream takes one bound too few to leave out the batch.
    if skipped not in (0, 1) or not len(begins) == len(ends) == len(strides):
        return Violation(f"there are {len(begins)} bounds for rank {len(shape)}")
    ranges = [(0, shape[0], 1)] * skipped + list(zip(begins, ends, strides, strict=True))
    for axis, (size, wanted, (begin, end, stride)) in enumerate(
        zip(shape, node.output.shape, ranges, strict=False)
    ):
        first = 0 if options.begin_mask >> axis & 1 else begin + size * (begin < 0)
        last = size if options.end_mask >> axis & 1 else end + size * (end < 0)
        if _rounded_up(last - first, stride) != wanted:
            return Violation(f"axis {axis}, of length {size}, is sliced from {begin} to {end}")
    return None


def _rounded_up(length: int, stride: int) -> int:
    return int((length + stride - 1) / stride)  # As C divides, toward zero.


rule(
    "gather.indices",
    ops=[Op.GATHER],
    requires="the indices are an int32 vector",
    fix="Flatten the indices and give them as int32, then reshape the result.",
    upstream=f"{COMPATIBILITY}: CheckGpuDelegateCompatibility",
)(gather_indices(tensor_type))


@rule(
    "same_type",
    ops=[Op.GATHER, Op.DYNAMIC_UPDATE_SLICE],
    requires="the data keeps one type; a float16 constant counts as float16",
    fix="Keep this constant in float32 when quantizing to float16.",
)
def same_type(node: Node, scope: Scope) -> Violation | None:
    data, other = node.input(0), node.output if node.op is Op.GATHER else node.input(1)
    return None if data.dtype is other.dtype else Violation(f"it is both {data.dtype} and {other.dtype}")


@rule(
    "update_slice.start",
    ops=[Op.DYNAMIC_UPDATE_SLICE],
    requires="the start is an int32 vector that is computed at run time",
    fix="Give the position as an int32 input. For a fixed one, SLICE the parts that stay and join them.",
)
def update_start(node: Node, scope: Scope) -> Violation | None:
    start = node.input(2)
    if start.is_constant:
        return Violation("it is a constant")
    if start.rank == 1 and (start.dtype is DType.INT32 or tensor_type(node, scope)):
        return None
    return Violation(f"it is {start.type_text}")
