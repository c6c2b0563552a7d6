"""How much of the time inside real XNNPACK the profile gives to rows of a few nodes.

Usage: bench_profile_attribution.py MODEL...   Exits 1 if that is under 90% for any.
"""

import sys
from contextlib import closing
from pathlib import Path

import delegatebench as db
from delegatebench.engines.registry import create_engine
from delegatebench.inputs.values import bind, input_values

RUNS, MAX_NODES, MIN_SHARE = 20, 6, 0.9


def xnnpack_rows(path):
    binding = bind(db.load_model(path), db.load_config("xnnpack"))
    with closing(create_engine("litert", binding, profile=True)) as engine:
        return [row for row in engine.profile(input_values(binding), RUNS) if row.backend == "xnnpack"]


def main(paths):
    print(f"| Model | Rows | In rows of at most {MAX_NODES} nodes | Unattributed |\n|---|---|---|---|")
    missed = False
    for path in paths:
        rows = xnnpack_rows(path)
        total = sum(row.ms for row in rows)
        attributed = sum(row.ms for row in rows if 0 < len(row.nodes) <= MAX_NODES) / total
        unattributed = sum(row.ms for row in rows if not row.nodes) / total
        print(f"| {Path(path).stem} | {len(rows)} | {attributed:.1%} | {unattributed:.1%} |")
        missed |= attributed < MIN_SHARE
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
