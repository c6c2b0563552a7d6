"""The arithmetic of the search for precisions. Nothing is run."""

import itertools

import numpy as np
import pytest

from delegatebench.errors import InputError
from delegatebench.inputs.feeds import Recorded
from delegatebench.quantize.layers import Precision
from delegatebench.search.precision.mixing import Costs, chain, total
from delegatebench.search.precision.sensitivity import unit_errors
from delegatebench.search.precision.splitting import split

STORED, WEIGHTS, DYNAMIC, STATIC = Precision


@pytest.mark.parametrize("seed", range(20))
def test_the_cheapest_mix_is_that_of_trying_all(seed):
    rng = np.random.default_rng(seed)
    units = [
        {each: rng.random() for each in Precision if each is STORED or rng.random() < 0.7} for _ in range(5)
    ]
    errors = [{each: rng.random() for each in own if each is not STORED} for own in units]
    costs = Costs(
        units,
        {pair: 0.4 * rng.random() for pair in itertools.combinations(range(5), 2) if rng.random() < 0.5},
    )

    def priced(mix):
        return costs.of(mix) + 0.3 * total(errors, mix)

    assert priced(costs.cheapest(errors, 0.3)) == pytest.approx(min(map(priced, itertools.product(*units))))
    mixes = chain(costs, errors, allowed=1)
    assert mixes[-1] == (STORED,) * 5
    assert [total(errors, mix) for mix in mixes] == sorted(
        (total(errors, mix) for mix in mixes), reverse=True
    )


def test_few_probes_find_the_one_harmful_unit():
    truth, probed = [{STATIC: 1.0 if unit == 41 else 1e-5} for unit in range(64)], []
    costs = Costs([{STORED: 1, STATIC: 0.5}] * 64, {})

    def probe(mixes):
        probed.extend(mixes)
        return [total(truth, mix) for mix in mixes]

    found = unit_errors(costs, probe, probes=20, allowed=0.01)
    assert [unit for unit, own in enumerate(found) if own[STATIC] > 1e-3] == [41]
    assert len(probed) <= 20


def feed(count, distinct=None):
    return Recorded(None, [[np.array([index % (distinct or count)])] for index in range(count)])


def test_the_three_parts_share_no_sample_nor_a_copy_of_one():
    parts = split(feed(200, distinct=48), work=1, accuracy_drop=None)
    assert list(map(len, parts)) == [16, 16, 16]
    assert len({index % 48 for part in parts for index in part}) == 48


def test_many_samples_are_not_all_used():
    assert list(map(len, split(feed(5000), work=1, accuracy_drop=None))) == [64, 32, 256]


@pytest.mark.parametrize(
    ("samples", "drop", "message"),
    [
        (feed(35), None, "35 different samples, and optimize needs at least 36"),
        (feed(100, distinct=3), None, "3 different samples among its 100"),
        (feed(100), 0.01, "at least 124: to calibrate, to choose, and 100 that show a drop of 1%"),
    ],
)
def test_too_few_samples_are_refused_with_the_number(samples, drop, message):
    with pytest.raises(InputError, match=message):
        split(samples, work=1, accuracy_drop=drop)
