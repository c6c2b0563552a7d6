import numpy as np
import pytest

from delegatebench.kernels.fixed_point.transcendental import (
    INT32,
    every_int16,
    inverse_sqrt_multiplier,
    log_of_at_least_one,
    logistic_int16,
    tanh_int16,
)

POSITIVE = np.unique(np.geomspace(2, 2**31 - 1, 5000).astype(np.int64))


@pytest.mark.parametrize("integer_bits", [0, 3, 4])
def test_int16_sigmoids_follow_the_real_functions(integer_bits):
    raw = every_int16()
    real = raw / 2 ** (15 - integer_bits)
    np.testing.assert_allclose(logistic_int16(raw, integer_bits) / 32768, 1 / (1 + np.exp(-real)), atol=4e-4)
    np.testing.assert_allclose(tanh_int16(raw, integer_bits) / 32768, np.tanh(real), atol=6e-4)


def test_inverse_sqrt():
    multiplier, shift = inverse_sqrt_multiplier(POSITIVE)
    np.testing.assert_allclose(multiplier * 2.0 ** (shift - 31), POSITIVE**-0.5, rtol=1e-4)


def test_exp():
    np.testing.assert_allclose(
        INT32.exp_of_negative(-POSITIVE, 5) / 2**31, np.exp(-POSITIVE / 2**26), atol=5e-7
    )


def test_log():
    values = POSITIVE[POSITIVE >= 2**19]
    np.testing.assert_allclose(log_of_at_least_one(values, 12, 5) / 2**26, np.log(values / 2**19), atol=1e-6)
