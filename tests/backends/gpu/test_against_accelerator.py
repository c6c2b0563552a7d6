"""Our prediction against the real accelerator, on software Vulkan."""

import os
import random
from dataclasses import replace
from pathlib import Path

import pytest

import delegatebench as db
from delegatebench.backends.rules import WRONG_RESULT
from delegatebench.config.binding import Binding
from delegatebench.model import Op, Quantization
from delegatebench.model.writer import rebuilt
from delegatebench.partitioning.placer import Placer
from tests.backends.gpu.cases import CASES
from tests.support.gpu_oracle import INVALID, Accelerator
from tests.support.nodes import f32
from tests.support.random_gpu_nodes import random_gpu_case
from tests.support.runtimes import ROOT, software_vulkan_driver
from tests.support.verdicts import islands, placement

SEEDS = range(int(os.environ.get("GPU_SEEDS", 500)))
CONVERTED = (
    Path(os.environ.get("CONFORMANCE_DIR", ROOT.parent / "shared/conformance")).parent / "cases/converted"
)


@pytest.fixture(scope="module")
def accelerator():
    with Accelerator(software_vulkan_driver()) as running:
        yield running


def predicted(model):
    """The claims in each subgraph that has any, and whether one of them fails to compile.

    That is None for a node that is computed wrongly, since some of its forms do not compile either.
    """
    config = db.load_config("gpu")
    placer = Placer(Binding(model, config), config.delegate, config.options)
    claims = [sorted(outcome.claim.nodes) for outcome in placer.place()]
    families = {
        reason.family
        for graph, nodes in enumerate(claims)
        for node in nodes
        for reason in placer.verdicts[graph][node].cautions
    }
    return list(filter(None, claims)), None if families == {WRONG_RESULT} else bool(families)


def compared(accelerator, models, *, with_failures):
    """Of the models that the runtime loads: how many it claims any of, how many not, and where we differ."""
    claimed, differences = [], {}
    for key, model in models:
        if (claims := accelerator.claims(model)) == INVALID:
            continue
        claimed.append(bool(claims))
        foreseen, fails = predicted(model)
        has_composite = any(node.op is Op.STABLEHLO_COMPOSITE for node in model.subgraphs[0].nodes)
        if foreseen != claims:
            differences[key] = f"it claims {claims}, not {foreseen}"
        elif (
            claims
            and not has_composite
            and fails is not None
            and (with_failures or not fails)
            and accelerator.compiles(model) == fails
        ):
            differences[key] = "it compiles" if fails else "it fails to compile"
    return sum(claimed), len(claimed) - sum(claimed), differences


def test_random_nodes_are_claimed_as_predicted_and_compile_unless_a_rule_says_not(accelerator):
    models = ((seed, random_gpu_case(seed).model()) for seed in SEEDS)
    # Each crash costs a new process, so by default only the cases below check the predicted ones.
    claimed, left, differences = compared(accelerator, models, with_failures="GPU_SEEDS" in os.environ)
    assert differences == {}
    assert min(claimed, left) > len(SEEDS) / 5


def test_each_rules_case_gets_the_same_answer(accelerator):
    models = ((f"{case.kind} {breaks}", case.model()) for breaks, case in CASES if breaks != "malformed")
    claimed, left, differences = compared(accelerator, models, with_failures=True)
    assert differences == {}
    assert claimed + left > len(CASES) * 3 / 4


def test_of_equal_partitions_it_keeps_the_predicted_one(accelerator):
    rng, later_wins = random.Random(0), 0
    for count in [*rng.choices(range(20, 70), k=30), 129, 150, 300]:
        layer = rng.choices(range(1, 5), k=rng.choice([1, 2, 3, count]))
        sizes = [rng.randint(1, 3), *(layer * count)[:count]]
        model = islands(
            sorted(sizes, reverse=True) if rng.random() < 0.2 else sizes, Op.ABS, Op.LOG_SOFTMAX, f32
        )
        claims = accelerator.claims(model)
        assert predicted(model)[0] == claims
        later_wins += claims != placement(model, "metal")[0]
    assert later_wins > 5


def with_tables_per_tensor(model):
    """The wheel crashes on an embedding table in blocks, before it says what it claims."""

    def changed(graph):
        tables = {node.input(1) for node in graph.nodes if node.op is Op.EMBEDDING_LOOKUP}
        per_tensor = {"block_quantization": None, "quantization": Quantization.of(1), "stored": None}
        tensors = (
            replace(t, **per_tensor) if t in tables and t.block_quantization else t for t in graph.tensors
        )
        return replace(graph, tensors=tuple(tensors))

    return rebuilt(replace(model, subgraphs=tuple(map(changed, model.subgraphs))))


@pytest.mark.skipif(not CONVERTED.is_dir(), reason="there is no conformance set")
def test_converted_models_are_claimed_as_predicted_in_every_subgraph(accelerator):
    models = [
        (path.name, with_tables_per_tensor(db.load_model(path)))
        for path in sorted(CONVERTED.glob("*.*lite*"))
    ]
    assert compared(accelerator, models, with_failures=True) == (len(models), 0, {})
