import random

import pytest

from delegatebench.backends.registry import get_backend
from tests.support.verdicts import Case, boolean, f16, f32, i8, i32, i64, u8


def random_operand(rng):
    operand = rng.choice([boolean, f16, f32, f32, i8, i32, i32, i64, u8])
    operand = operand(*rng.choices([0, 1, 1, 2, 4], k=rng.randrange(6)))
    return operand.stored if rng.random() < 0.4 else operand


@pytest.mark.parametrize("name", ["hexagon", "metal", "neuron"])
def test_any_operands_get_a_verdict_in_words(name):
    backend, rng = get_backend(name), random.Random(0)
    reasons = []
    for kind in sorted(backend.rules.ops, key=str):
        for _ in range(30):
            inputs = [random_operand(rng) if rng.random() < 0.9 else None for _ in range(rng.randrange(5))]
            case = Case("", kind, inputs, no_options=rng.random() < 0.2, version=rng.choice([1, 1, 2, 7]))
            case.outputs = [random_operand(rng) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
            verdict = case.verdict(backend)
            reasons += verdict.refusals + verdict.cautions
    assert len({reason.rule for reason in reasons}) > 15
    assert not [reason for reason in reasons if "None" in reason.message or not reason.fix]
