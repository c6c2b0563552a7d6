"""How long whole commands take and how much memory, side by side with what they are held against.

    bench_wall_time.py COMMANDS MODEL...               Each with its defaults, beside litert-benchmark.
    bench_wall_time.py against PYTHON MODEL OTHER      `gate` and `sweep`, beside another release's.

COMMANDS is `all`, or a list such as run,diff,fix. A MODEL may be a folder of them. A .litertlm file is held
against `llm`. Exits 1 if a target is missed. OTHER is MODEL with other weights, and PYTHON has the other
release. Each figure is a median of --rounds. CPU is that of all processes, and memory that of the largest.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

TOOL = ("-m", "delegatebench")
COMMANDS = (
    *("inspect", "coverage", "run", "diff", "fix"),
    *("accuracy", "compare", "gate", "sweep", "optimize"),
)
MOST_TIME = {"litert-benchmark": {"run": 2.5, "diff": 3, "fix": 6}, "llm": {"coverage": 0.5, "diff": 4}}
MOST_MEMORY = {"litert-benchmark": {"run": 3, "diff": 3}, "llm": {}}
MOST_MEAN_OF_RUN = 1.5
FUNCTIONS = {"run": "benchmark", "inspect": "load_model"}
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Cost(NamedTuple):
    wall: float
    cpu: float
    mb: float


def cost_of(command, statuses=(0,)):
    """None if it fails."""
    with tempfile.TemporaryDirectory() as empty:  # Or Python would import the checkout that we stand in.
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=empty)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    cost = Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MAXRSS_PER_MB)
    return cost if process.returncode in statuses else None


def in_turn(commands, rounds):
    """A gate or a diff that fails has still done its work."""
    found = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            is_verdict = not {"diff", "gate"}.isdisjoint(command)
            found[name].append(cost_of(command, (0, 1) if is_verdict else (0,)))
    return {
        name: Cost(*map(median, zip(*costs, strict=True))) if all(costs) else None
        for name, costs in found.items()
    }


def command_line(name, model, arguments):
    other = str(arguments.reference or model)
    models = [other, str(model)] if name == "compare" else [str(model)]
    flags = {
        "fix": {"save": f"saved{model.suffix}"},
        "optimize": {"save": f"saved{model.suffix}"},
        "accuracy": {"reference": other},
        "gate": {"baseline": other},
    }.get(name, {})
    if arguments.api:
        call = f"db.{FUNCTIONS.get(name, name)}(*{models!r}, **{flags!r})"
        return [sys.executable, "-c", f"import delegatebench as db; {call}"]
    return [sys.executable, *TOOL, name, *models, *(f"--{flag}={value}" for flag, value in flags.items())]


def print_row(model, name, cost, peer, is_missed=False):
    cells = [f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.mb:.0f}"] if cost else ["fails", "", ""]
    ratios = (
        [f"{ours / its:.2f}" for ours, its in zip(cost, peer, strict=True)] if cost and peer else [""] * 3
    )
    print("|", " | ".join([model, name, *cells, *ratios, "missed" if is_missed else ""]), "|", flush=True)


def table(names, models, arguments):
    """Returns whether a target was missed."""
    run_ratios, misses = [], 0
    for model in models:
        if model.suffix == ".litertlm":
            peer_name, peer_line = "llm", command_line("llm", model, arguments)
        else:
            peer_name = "litert-benchmark"
            peer_line = [Path(sys.executable).with_name(peer_name), "--model", model]
        lines = {peer_name: peer_line} | {name: command_line(name, model, arguments) for name in names}
        costs = in_turn(lines, arguments.rounds)
        print_row(model.stem, peer_name, peer := costs.pop(peer_name), None)
        for name, cost in costs.items():
            most_time, most_mb = (each[peer_name].get(name, math.inf) for each in (MOST_TIME, MOST_MEMORY))
            is_within = cost and peer and cost.wall <= most_time * peer.wall and cost.mb <= most_mb * peer.mb
            misses += (is_missed := bool(peer and not is_within and most_time < math.inf))
            print_row(model.stem, name, cost, peer, is_missed)
            if cost and peer and (name, peer_name) == ("run", "litert-benchmark"):
                run_ratios.append(cost.wall / peer.wall)
    if run_ratios:
        misses += (mean := geometric_mean(run_ratios)) > MOST_MEAN_OF_RUN
        print(f"\n`run` takes {mean:.2f} times as long, as a geometric mean over {len(run_ratios)} models.")
    return bool(misses)


def against(paths, rounds):
    python, model, other = paths
    for command in (("gate", model, "--baseline", other), ("sweep", model)):
        lines = {"ours": [sys.executable, *TOOL, *command], "theirs": [python, *TOOL, *command]}
        print_row(model.stem, command[0], *in_turn(lines, rounds).values())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("commands")
    parser.add_argument("paths", nargs="+", type=lambda path: Path(path).absolute())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--api", action="store_true", help="call each command's Python function")
    parser.add_argument(
        "--reference",
        type=lambda path: Path(path).absolute(),
        help="the other model of accuracy, compare and gate; by default the same one",
    )
    arguments = parser.parse_args()
    names = COMMANDS if arguments.commands == "all" else arguments.commands.split(",")
    if arguments.commands != "against" and (unknown := set(names) - set(COMMANDS)):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(COMMANDS)}")
    print("| Model | Command | Wall, s | CPU, s | MB | Wall ratio | CPU ratio | MB ratio | Target |")
    print("|---|---|--:|--:|--:|--:|--:|--:|---|")
    if arguments.commands == "against":
        return against(arguments.paths, arguments.rounds)
    models = [
        model
        for path in arguments.paths
        for model in (sorted([*path.glob("*.tflite"), *path.glob("*.litertlm")]) if path.is_dir() else [path])
    ]
    return table(names, models, arguments)


if __name__ == "__main__":
    sys.exit(main())
