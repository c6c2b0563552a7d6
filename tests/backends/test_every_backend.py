"""What holds for the rules of every predicted backend.

Each has a cases.py. Its CASES pair a node with the rules that it breaks, as `broken` writes them. Its
MODELS, if any, give a model for each rule that no lone node can break.
"""

import random

import pytest

import delegatebench as db
from delegatebench.backends.registry import predicted_backends
from delegatebench.backends.rules import Scope
from tests.support.nodes import OneNode, boolean, f16, f32, i8, i32, i64, u8
from tests.support.verdicts import broken, cases_of, verdict

every_backend = pytest.mark.parametrize("backend", predicted_backends(), ids=lambda backend: backend.name)


@pytest.mark.parametrize(
    ("backend", "breaks", "case"),
    [
        pytest.param(backend, breaks, case, id=f"{backend.name}-{case.kind}-{breaks or 'accepted'}")
        for backend in predicted_backends()
        for breaks, case in cases_of(backend).CASES
    ],
)
def test_a_node_breaks_exactly_these_rules(backend, breaks, case):
    assert broken(verdict(backend, case)) == sorted(breaks.split())


def rules_broken_by(model, backend, options):
    """A plan has the policy's reasons, and the verdicts have those that a plan does not list."""
    plan = db.partition(model, db.load_config({"backend": backend.name, "options": options}))
    reasons = [reason for node in plan.subgraphs[0].nodes for reason in node.reasons + node.later_failures]
    scope = Scope(model, model.subgraphs[0], backend.default_options())
    for node in scope.subgraph.nodes:
        found = backend.rules.judge(node, scope)
        reasons += found.refusals + found.cautions
    return {reason.rule for reason in reasons}


@every_backend
def test_every_rule_has_a_case_that_breaks_it(backend):
    cases = cases_of(backend)
    names = {name.removeprefix("!") for breaks, _ in cases.CASES for name in breaks.split()}
    for name, model in getattr(cases, "MODELS", {}).items():
        options = getattr(cases, "MODEL_OPTIONS", {}).get(name, {})
        assert f"{backend.name}.{name}" in rules_broken_by(model, backend, options)
        names.add(name)
    assert {f"{backend.name}.{name}" for name in names} == set(backend.rules.rules)


def random_operand(rng):
    operand = rng.choice([boolean, f16, f32, f32, i8, i32, i32, i64, u8])
    operand = operand(*rng.choices([0, 1, 1, 2, 4], k=rng.randrange(6)))
    return operand.stored if rng.random() < 0.4 else operand


@every_backend
def test_any_operands_get_a_verdict_in_words(backend):
    rng, reasons = random.Random(0), []
    for kind in sorted(backend.rules.ops, key=str):
        for _ in range(30):
            inputs = [random_operand(rng) if rng.random() < 0.9 else None for _ in range(rng.randrange(5))]
            outputs = [random_operand(rng) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
            case = OneNode(kind, inputs, outputs, {"version": rng.choice([1, 1, 2, 7])}, rng.random() < 0.2)
            found = verdict(backend, case)
            reasons += found.refusals + found.cautions
    assert len({reason.rule for reason in reasons}) > min(15, len(backend.rules.rules) // 2)
    assert not [reason for reason in reasons if "None" in reason.message or not reason.fix]
