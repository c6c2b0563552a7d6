import numpy as np
import pytest

from delegatebench.kernels.context import Context
from delegatebench.kernels.lookup import tabulated, tabulated_pair
from delegatebench.model import DType, Op
from tests.support.single_ops import QUANTIZED, Operands, pick, trials


def lopsided(a, b):
    return (3 * a.astype(np.int64) - b).astype(a.dtype)


@pytest.mark.parametrize("dtype", [*QUANTIZED, DType.INT32], ids=str)
@pytest.mark.parametrize("result", [np.int8, np.int32])
def test_a_table_gives_what_its_function_does_on_any_layout(dtype, result):
    def function(x):
        return (x.astype(np.int64) * 7 // 3).astype(result)

    node = Operands(np.random.default_rng(0)).random((5, 6, 7), dtype)
    table, x = tabulated(function, node.model(Op.ABS).subgraphs[0].inputs[0]), node.values[0]
    for view in (x, x.T, x[:, ::-2], x[:0], x[0, 0, 0, ...]):
        np.testing.assert_array_equal(table(view), function(view), strict=True)


@pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
def test_a_table_of_pairs_gives_what_its_function_does(dtype):
    for rng in trials(25):
        node = Operands(rng)
        for _ in range(2):
            node.random(pick(rng, [(), (1, 1, 1), (4, 1), (4, 9)]), dtype, constant=rng.random() < 0.5)
        model = node.model(Op.ADD)
        (added,) = model.subgraphs[0].nodes
        context, fed = Context(model, model.subgraphs[0]), iter(node.values)
        operands = [tensor.value() if tensor.is_constant else next(fed) for tensor in added.inputs]
        invoke = tabulated_pair(lopsided, added, context)
        np.testing.assert_array_equal(invoke(*operands), lopsided(*operands), strict=True)
