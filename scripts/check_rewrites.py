"""The rewrites' long differential test: python -m scripts.check_rewrites [--old-python PATH ...]"""

import argparse
import subprocess
import sys
from contextlib import closing

from delegatebench.rewrite.catalogue import all_rewrites
from tests.rewrite.differential import Differential, trials_of
from tests.rewrite.runner import Runner

CHAINS_PER_ROUND = 200


def release_of(python: str) -> tuple[int, ...]:
    code = "import tflite_runtime; print(tflite_runtime.__version__)"
    version = subprocess.run([python, "-c", code], check=True, capture_output=True, text=True).stdout
    return tuple(map(int, version.split(".")[:2]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--old-python", nargs="*", default=[], help="Pythons that have tflite-runtime")
    arguments = parser.parse_args()
    old_runtimes = {release_of(python): Runner(python) for python in arguments.old_python}
    faulty = 0
    with closing(Differential(old_runtimes=old_runtimes)) as differential:
        for seed in range(arguments.seed, arguments.seed + arguments.rounds):
            for trial in trials_of(seed, CHAINS_PER_ROUND):
                if faults := differential.faults(trial):
                    faulty += 1
                    print(f"{faults[0]} ({len(faults)} in all; {sorted(each.id for each in trial.rewrites)})")
    for name, count in sorted(differential.counts.items()):
        print(f"{count:>9,} {name}")
    missed = [each.id for each in all_rewrites() if not differential.reached[each.id]]
    print(f"{len(differential.reached)} rewrites reached, {missed or 'none'} missed; {faulty} faulty graphs")
    return int(bool(faulty or missed))


if __name__ == "__main__":
    sys.exit(main())
