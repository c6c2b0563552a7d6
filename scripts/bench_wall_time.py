"""How long whole commands take, side by side with what they are held against.

    bench_wall_time.py run MODEL...                    A default `run`, beside litert-benchmark.
    bench_wall_time.py against PYTHON MODEL OTHER      `gate` and `sweep`, beside another release's.

OTHER is MODEL with other weights, and PYTHON has the other release. Each figure is a median of --rounds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median


def seconds(command):
    with tempfile.TemporaryDirectory() as empty:  # Or Python would import the checkout that we stand in.
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, cwd=empty)
        return time.perf_counter() - start


def ratio(name, ours, theirs, rounds):
    times = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    new, old = map(median, zip(*times, strict=True))
    print(f"| {name} | {new:.2f} | {old:.2f} | {new / old:.2f} |", flush=True)
    return new / old


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["run", "against"])
    parser.add_argument("paths", nargs="+", type=lambda path: Path(path).absolute())
    parser.add_argument("--rounds", type=int, default=3)
    arguments, tool = parser.parse_args(), ("-m", "delegatebench")
    print("| Command | Ours, s | Theirs, s | Ratio |\n|---|--:|--:|--:|")
    if arguments.mode == "run":
        upstream = Path(sys.executable).with_name("litert-benchmark")
        ratios = [
            ratio(
                path.stem, [sys.executable, *tool, "run", path], [upstream, "--model", path], arguments.rounds
            )
            for path in arguments.paths
        ]
        print(f"| Geometric mean | | | {geometric_mean(ratios):.2f} |")
        return
    python, model, other = arguments.paths
    for command in (("gate", model, "--baseline", other), ("sweep", model)):
        ratio(command[0], [sys.executable, *tool, *command], [python, *tool, *command], arguments.rounds)


if __name__ == "__main__":
    main()
