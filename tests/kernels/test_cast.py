import numpy as np
import pytest

from delegatebench.model import DType, Op, Sparsity
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.sparsity import SparseDimension
from tests.support.reference import assert_matches_reference
from tests.support.single_ops import Operands

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
TYPES = [*INTEGERS, "bool", "float16", "float32", "float64", "complex64"]


@pytest.mark.parametrize("source", TYPES)
def test_every_pair_of_types(source):
    values = np.array([0, 1, -1, 2.5, -2.5, 0.4, 127.9, 128, -129, 255, 256, 40000, -40000])
    given = values.astype(np.int64).astype(source) if source in INTEGERS else values.astype(source)
    for target in TYPES:
        Operands().given(given).check(Op.CAST, None, DType.of(target), tolerance=0)


@pytest.mark.parametrize("target", INTEGERS)
def test_floats_beyond_an_integer_type_saturate(target):
    values = np.float32([np.inf, -np.inf, np.nan, 2**31, -(2**31), 2**32, 2**63, -(2**63), 1e30, -1e30])
    Operands().given(values).check(Op.CAST, None, DType.of(target))


@pytest.mark.parametrize("narrow", [DType.BFLOAT16, DType.INT4, DType.UINT4, DType.INT2], ids=str)
def test_through_a_narrow_type(narrow):
    builder = GraphBuilder()
    narrowed = builder.op(Op.CAST, [builder.input((77,))], None, narrow)
    model = builder.model(builder.op(Op.CAST, [narrowed], None, DType.FLOAT32))
    assert_matches_reference(model, [np.linspace(-20, 20, 77, dtype=np.float32)], tolerance=0)


@pytest.mark.parametrize(
    ("source", "target", "shape"),
    [
        ("int32", "uint32", (3, 2)),
        ("uint32", "uint8", (3, 2, 4)),
        ("int16", "int32", (3,)),
        ("float32", "int32", (3, 2)),
    ],
)
def test_bitcast(source, target, shape):
    Operands(np.random.default_rng(0)).random((3, 2), DType.of(source)).check(
        Op.BITCAST, shape, DType.of(target)
    )


def test_densify():
    builder = GraphBuilder()
    columns = SparseDimension(segments=np.int32([0, 2, 3]), indices=np.int32([0, 2, 1]))
    sparsity = Sparsity((0, 1), (), (SparseDimension(2), columns))
    sparse = builder.tensor((2, 3), sparsity=sparsity, data=memoryview(np.float32([1, 2, 3]).tobytes()))
    assert_matches_reference(builder.model(builder.op(Op.DENSIFY, [sparse])), [])
