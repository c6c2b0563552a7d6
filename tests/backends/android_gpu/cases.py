"""Metal's cases, which must get the same verdicts, and one for each difference."""

from delegatebench.model import Op
from tests.backends.metal import cases as metal
from tests.support.nodes import f32, ints, node

OPENGL = {"force_backend": "opengl"}
NO_OPENCL = {"has_opencl": False}
SPLIT = node(Op.SPLIT, [ints(3), f32], f32(1, 8, 8, 2), f32(1, 8, 8, 2), num_splits=2)
TRANSPOSE = node(Op.TRANSPOSE, [f32, ints([0, 2, 1, 3])])
JOIN_CONSTANT = node(Op.CONCATENATION, [f32, f32.stored], f32(1, 8, 8, 8), axis=3)
CHANNEL_MEAN = node(Op.MEAN, [f32, ints([3])], f32(1, 8, 8))
TO_ROWS = node(Op.RESHAPE, [f32, ints([64, 4])], f32(64, 4))
ABS = node(Op.ABS, [f32])

CASES = [
    *metal.CASES,
    *(("", case) for case in (SPLIT, TRANSPOSE, JOIN_CONSTANT, CHANNEL_MEAN, TO_ROWS)),
    ("split.opencl", SPLIT.under(**NO_OPENCL)),
    ("!opengl.shader", SPLIT.under(**OPENGL)),
    ("!opengl.shader", TRANSPOSE.under(**OPENGL)),
    ("!opengl.shader", TRANSPOSE.under(**NO_OPENCL)),
    ("", node(Op.UNPACK, [f32(1, 1, 4)], f32(1, 4), num=1, axis=1).under(**OPENGL)),
    ("", node(Op.BATCH_MATMUL, [f32, f32(4, 4).stored]).under(**OPENGL)),
    ("!opengl.constant", JOIN_CONSTANT.under(**OPENGL)),
    ("", node(Op.MEAN, [f32, ints([1, -2])], f32(1, 4)).under(**OPENGL)),
    ("!opengl.mean", CHANNEL_MEAN.under(**OPENGL)),
    ("!opengl.batch", TO_ROWS.under(**OPENGL)),
    ("!options.opencl", ABS.under(force_backend="opencl", **NO_OPENCL)),
    ("", ABS.under(inference_priority2="min_latency")),
    ("!options.priorities", ABS.under(inference_priority2="max_precision")),
    ("!options.priorities", ABS.under(inference_priority3="min_latency")),
    ("", ABS.under(inference_priority3="min_latency", allow_precision_loss=True)),
]
MODELS = metal.MODELS
