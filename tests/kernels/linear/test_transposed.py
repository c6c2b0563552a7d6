import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError
from delegatebench.model import Op, Padding
from tests.support.layers import LayerCase, random_window
from tests.support.reference import numpy_session
from tests.support.single_ops import pick


def random_extents(rng, letters, window, taps):
    """An output's extents, and those of the input that gives it."""
    outputs, inputs = [], []
    for letter, count in zip(letters, taps, strict=True):
        width = (count - 1) * window.get(f"dilation_{letter}_factor", 1) + 1
        least = 1 if window["padding"] is Padding.SAME else width
        outputs.append(least + rng.integers(0, 12))
        inputs.append((outputs[-1] - least) // window[f"stride_{letter}"] + 1)
    return outputs, inputs


@pytest.mark.parametrize(
    "scheme",
    [
        "float32",
        "uint8",
        "int8",
        "int8-per-tensor",
        "int16x8",
        "int16x8-bias32",
        "dynamic",
        "dynamic-per-tensor",
    ],
)
def test_transpose_conv_matches_the_reference(scheme):
    rng = np.random.default_rng(1)
    for _ in range(20):
        window, taps = random_window(rng, dilated=False), rng.integers(1, 6, 2)
        outputs, inputs = random_extents(rng, "hw", window, taps)
        batch, depth, channels = rng.integers(1, [3, 9, 6])
        case = LayerCase(rng, scheme, (batch, *inputs, depth), (channels, *taps, depth))
        shape = case.graph.constant(np.array([batch, *outputs, channels], np.int32))
        case.check(Op.TRANSPOSE_CONV, [shape, case.weights, case.x, case.bias][: pick(rng, [3, 4])], **window)


def test_conv_3d_transpose_matches_the_reference():
    rng = np.random.default_rng(2)
    for _ in range(20):
        window, taps = random_window(rng, "dhw"), rng.integers(1, 4, 3)
        outputs, inputs = random_extents(rng, "dhw", window, taps)
        case = LayerCase(rng, "float32", (2, *inputs, 3), (*taps, 2, 3), channel_axis=3)
        shape = case.graph.constant(np.array([2, *outputs, 2], np.int32))
        case.check(Op.CONV_3D_TRANSPOSE, [shape, case.weights, case.x, case.bias], **window)


def test_the_output_shape_may_change_between_calls_and_must_fit_the_input():
    case = LayerCase(np.random.default_rng(3), "float32", (1, 2, 2, 1), (1, 2, 2, 1))
    shape = case.graph.input((4,), case.graph.constant(0).dtype)
    model = case.model(Op.TRANSPOSE_CONV, [shape, case.weights, case.x], stride_h=2, stride_w=2)
    session, x = numpy_session(model), np.ones(case.x.shape, np.float32)
    for extents in (1, 4, 4, 1), (1, 3, 4, 1):
        assert session.run([x, np.array(extents, np.int32)])[0].shape == extents
    with pytest.raises(DelegateBenchError, match=r"node 0 .* cannot give an output of \[1, 9, 4, 1\]"):
        session.run([x, np.array([1, 9, 4, 1], np.int32)])
