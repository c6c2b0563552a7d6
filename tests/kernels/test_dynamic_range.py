import numpy as np
import pytest

from delegatebench.kernels.dynamic_range import quantize_rows


def test_symmetric_rows_span_127_steps_and_halves_round_away():
    steps, scales = quantize_rows(np.array([[254, -1, 5], [-127, 2.5, 0]], np.float32), asymmetric=False)
    assert steps.tolist() == [[127, -1, 3], [-127, 3, 0]]
    assert scales.tolist() == [[2], [1]]


def test_asymmetric_rows_span_255_steps_that_include_zero():
    steps, scales = quantize_rows(np.array([[510, 100], [-55, 200]], np.float32), asymmetric=True)
    assert steps.tolist() == [[255, 50], [-55, 200]]
    assert scales.tolist() == [[2], [1]]


@pytest.mark.parametrize("asymmetric", [False, True])
def test_a_row_of_zeros_has_a_scale_of_one(asymmetric):
    steps, scales = quantize_rows(np.zeros((1, 2, 2), np.float32), asymmetric=asymmetric, axis=(1, 2))
    assert not steps.any()
    assert scales.tolist() == [[[1]]]
