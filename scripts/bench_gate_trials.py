"""How often `compare` raises a false alarm, how often it finds a real slowdown, and how long it takes.

    python scripts/bench_gate_trials.py BASE.tflite SLOWER.tflite [--trials 100] [--busy]

SLOWER should do about 10% more work than BASE. Each trial is the whole command, in a new process.
Exits 1 if a target is missed. Beside a busy process only the false-alarm target applies.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from statistics import median

MOST_FALSE_ALARMS = 0.01
FEWEST_FOUND = 0.95
MOST_MEDIAN_SECS = 10.0
VERDICTS = ("slower", "faster", "same", "inconclusive")

# It ends when its stdin closes, so it cannot outlive this script even if that is killed.
SPINNER = """
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
while True:
    pass
"""


@dataclass(frozen=True)
class Trial:
    verdict: str
    estimate: float
    pairs: int
    secs: float


def compare(a: str, b: str) -> Trial:
    start = time.perf_counter()
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "delegatebench",
            "compare",
            "--format",
            "json",
            "--engine",
            "litert",
            "--",
            a,
            b,
        ],
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        sys.exit(done.returncode)
    report = json.loads(done.stdout)
    ratio = report["ratio"]
    return Trial(report["verdict"], ratio["estimate"], ratio["pairs"], time.perf_counter() - start)


@contextmanager
def competing_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", SPINNER], stdin=subprocess.PIPE) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def row(name: str, trials: Sequence[Trial]) -> str:
    counts = Counter(trial.verdict for trial in trials)
    cells = [
        name,
        len(trials),
        *(counts[verdict] for verdict in VERDICTS),
        f"{median(trial.estimate for trial in trials):.3f}",
        f"{median(trial.pairs for trial in trials):g}",
        f"{median(trial.secs for trial in trials):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def misses(null: Sequence[Trial], slowed: Sequence[Trial], is_busy: bool) -> Iterator[str]:
    alarms = sum(trial.verdict in ("slower", "faster") for trial in null)
    if alarms > (allowed := math.floor(MOST_FALSE_ALARMS * len(null))):
        yield f"{alarms} false alarms; at most {allowed} allowed"
    if is_busy:
        return
    found = sum(trial.verdict == "slower" for trial in slowed)
    if found < (needed := math.ceil(FEWEST_FOUND * len(slowed))):
        yield f"{found} slowdowns found; at least {needed} needed"
    if (secs := max(median(trial.secs for trial in arm) for arm in (null, slowed))) > MOST_MEDIAN_SECS:
        yield f"a median of {secs:.1f} s a comparison; at most {MOST_MEDIAN_SECS:g} allowed"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("base")
    parser.add_argument("slower")
    parser.add_argument("--trials", type=int, default=100, help="for each of the two comparisons")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    arguments = parser.parse_args()
    if arguments.trials < 1:
        parser.error("--trials must be at least 1")
    null, slowed = [], []
    with competing_process() if arguments.busy else nullcontext():
        for number in range(1, arguments.trials + 1):
            null.append(compare(arguments.base, arguments.base))
            slowed.append(compare(arguments.base, arguments.slower))
            print(f"{number}: {null[-1]}; {slowed[-1]}", file=sys.stderr)
    suffix = ", beside a busy process" * arguments.busy
    print(f"| Comparison | Trials | {' | '.join(VERDICTS)} | Median ratio | Median pairs | Median s |")
    print(f"|---|{'--:|' * (len(VERDICTS) + 4)}")
    print(row(f"A model against itself{suffix}", null))
    print(row(f"Against the slower model{suffix}", slowed))
    missed = list(misses(null, slowed, arguments.busy))
    for miss in missed:
        print(f"\nMissed: {miss}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
