import pytest

from delegatebench.evaluate.race import Race
from delegatebench.results.compare import Ratio
from delegatebench.search.racing import SLOWER, _is_settled, _is_slower


@pytest.mark.parametrize(
    ("estimate", "reach", "pairs", "is_settled", "is_slower"),
    [
        (1.0, 0.1, 4, True, False),
        (1.0, 0.2, 4, False, False),
        (1.05, 0.02, 4, True, True),
        (1.05, 0.2, 4, False, False),
        (1.05, 0.2, 10, True, True),
        (1.015, 0.2, 10, True, False),
    ],
)
def test_a_slowdown_that_noise_hides_is_raced_longer_and_then_counts(
    estimate, reach, pairs, is_settled, is_slower
):
    ratio = Ratio(
        estimate=estimate, low=estimate - reach, high=estimate + reach, pairs=pairs, statistic="min"
    )
    assert (_is_settled(SLOWER, Race(None, None, ratio)), _is_slower(ratio, SLOWER)) == (
        is_settled,
        is_slower,
    )
