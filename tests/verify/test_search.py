import random

import pytest

from delegatebench.evaluate.locating.bisection import Found, earliest_failure


@pytest.mark.parametrize("seed", range(50))
def test_finds_the_earliest_failure_in_any_pattern(seed):
    rng = random.Random(seed)
    cuts = sorted(rng.sample(range(60), 30))
    outcomes = {cut: rng.choices([True, False, None], [1, 8, 1])[0] for cut in cuts}
    found = earliest_failure(cuts, outcomes.get, rng.choice([None, *range(60)]))
    assert (found and found.cut) == next((cut for cut in cuts if outcomes[cut]), None)
    if found:
        assert found.earlier_passed == sum(outcomes[cut] is False for cut in cuts if cut < found.cut)


def test_without_time_to_scan_it_bisects_and_counts_what_it_ran():
    tried = []

    def fails(cut):
        tried.append(cut)
        return cut >= 700

    found = earliest_failure(range(1000), fails, None, scan_secs=0)
    assert found == Found(700, 700, sum(cut < 700 for cut in tried))
    assert len(tried) <= 11


def test_a_suspect_is_found_without_a_scan_even_if_later_cuts_pass():
    assert earliest_failure(range(100), lambda cut: cut == 7, 7, scan_secs=0).cut == 7
