"""How often `diff`'s check is wrong about dynamic-range models on the real XNNPACK.

    python -m scripts.bench_dynamic_range [--seeds 100] MODEL_OR_FOLDER...

It counts false alarms over the seeds, with `diff`'s three samples for each. Then it gives the engine each
dynamic-range layer in turn with its scales 20% too large and too small, and counts the faults that are found.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.config.loader import with_values
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.diffing import DEFAULT_SAMPLES
from delegatebench.inputs.calls import call_inputs
from delegatebench.inputs.values import bind
from delegatebench.model import Model, Node
from delegatebench.verify.dynamic_range import quantizes_inputs
from tests.support.faults import checker_of, inject


def checkers(model: Model, seed: int) -> list[Checker]:
    binding = bind(model, with_values(db.load_config("xnnpack"), {("benchmark", "seed"): seed}, "--seed"))
    return [checker_of(binding, call_inputs(binding, n)) for n in range(DEFAULT_SAMPLES)]


def outcome_of_seed(model: Model, seed: int) -> str:
    agrees = all(checker.check("litert").ok for checker in checkers(model, seed))
    return "seeds agree" if agrees else "FALSE ALARMS"


def outcome_of_fault(model: Model, node: Node, factor: float) -> str:
    with pytest.MonkeyPatch.context() as patch:
        inject(patch, node.name, factor)
        rules = set()
        for checker in checkers(model, 0):
            if not (found := checker.check("litert")).ok:
                return "faults found" if str(node) in str(found.detail) else "FAULTS BLAMED ON ANOTHER NODE"
            rules.add(found.rule)
    return "faults leave the outputs within 0.001" if rules == {"end_to_end"} else "FAULTS MISSED"


def outcomes(model: Model, seeds: int) -> Iterator[str]:
    yield from (outcome_of_seed(model, seed) for seed in range(seeds))
    for node in model.subgraphs[0].nodes:
        if quantizes_inputs(model, node) and (weights := node.optional_input(1)) and weights.quantization:
            yield from (outcome_of_fault(model, node, factor) for factor in (1.2, 0.8))


def dynamic_range_models(paths: list[Path]) -> Iterator[Model]:
    for file in (file for path in paths for file in sorted(path.rglob("*.tflite")) or [path]):
        try:
            model = db.load_model(file)
        except DelegateBenchError as error:
            print(f"skipped: {error}")
            continue
        if any(
            quantizes_inputs(model, node) for node in Binding(model, db.load_config("cpu")).reachable_nodes
        ):
            yield model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    arguments, total = parser.parse_args(), Counter[str]()
    for model in dynamic_range_models(arguments.paths):
        counts = Counter(outcomes(model, arguments.seeds))
        total += counts
        print(f"{Path(model.source.label).stem}: {dict(counts)}", flush=True)
    print(f"In all: {dict(total)}")
    return 1 if not total or any(outcome.isupper() for outcome in total) else 0


if __name__ == "__main__":
    sys.exit(main())
