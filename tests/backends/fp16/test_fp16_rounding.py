import numpy as np

from delegatebench.backends.fp16.rounding import round_in_place, rounded


def test_rounding_in_place_is_numpys_at_and_around_every_tie():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    near = [np.nextafter(ties, np.float32(towards)) for towards in (0, np.inf)]
    values = np.concatenate([halves, ties, *near, np.float32([1e-40, 1e5, 3e38, np.inf, np.nan])])
    values = np.concatenate([values, -values])
    with np.errstate(all="ignore"):
        expected = rounded(values)
        round_in_place(values, np.empty_like(values))
    np.testing.assert_array_equal(values, expected)
