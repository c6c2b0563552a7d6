import numpy as np
import pytest

from delegatebench.verify.figures import _best


@pytest.mark.parametrize("count", [1, 5])
def test_the_best_places_are_those_of_a_stable_sort(count):
    choices = np.array([np.nan, -np.inf, np.finfo(np.float32).min, -1, 0, 1, np.inf], np.float32)
    values = np.random.default_rng(0).choice(choices, (2, 300, 6))
    np.testing.assert_array_equal(_best(values, count), np.argsort(-values, kind="stable")[..., :count])
