"""The quick part of the differential test. `python -m scripts.check_rewrites` is the long one."""

from dataclasses import replace

import pytest

from delegatebench.model import Op
from delegatebench.rewrite.catalogue import all_rewrites
from tests.rewrite.differential import Trial, case_trials, chain_trials, speed_trials
from tests.rewrite.forcing import built

LOSES_THE_CHANNELS = 4362  # Only the convolution that is regrouped insists on their number.


@pytest.mark.parametrize("rewrite", all_rewrites(), ids=lambda each: each.id)
def test_every_rewrite_holds_on_hard_inputs_in_fp16_and_at_other_sizes(differential, rewrite):
    trials = list(case_trials(rewrite, seed=0))
    assert trials
    assert [fault for trial in trials for fault in differential.faults(trial)] == []


@pytest.mark.parametrize("first", range(0, 96, 24))
def test_random_chains_hold_under_every_backends_rules(differential, first):
    trials = [trial for seed in range(first, first + 24) for trial in chain_trials(seed)]
    assert trials
    assert [fault for trial in trials for fault in differential.faults(trial)] == []


def test_random_chains_hold_under_the_rewrites_for_speed(differential):
    trials = [trial for seed in (*range(32), LOSES_THE_CHANNELS) for trial in speed_trials(seed)]
    assert trials
    assert [fault for trial in trials for fault in differential.faults(trial)] == []


def scaled(*factors):
    def build(g):
        x = g.input((2, 8))
        for factor in factors:
            x = g.do(Op.ABS, g.do(Op.MUL, x, g.constant([factor])))
        return x

    return built(build, 0)[0]


def test_it_sees_a_constant_that_overflows_fp16(differential):
    trial = Trial("scaled", scaled(1.0), scaled(2.0**20, 2.0**-20), frozenset(), is_frozen=False)
    faults = differential.faults(trial)
    assert faults and all("on fp16" in fault for fault in faults)


def test_it_sees_a_written_in_size_and_a_missing_guard(differential):
    pinned = built(lambda g: g.reshape(g.do(Op.ABS, g.input((2, 8))), 2, 8), 0)[0]
    trial = Trial("pinned", scaled(1.0), pinned, frozenset(), is_frozen=False)
    assert any("it does not run" in fault for fault in differential.faults(trial))
    reverse = replace(trial, original=pinned, result=scaled(1.0))
    assert any("must refuse" in fault for fault in differential.faults(reverse))
