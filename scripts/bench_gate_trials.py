"""How often `compare` and a default `gate` raise a false alarm, how often they find a slowdown, and how fast.

    python scripts/bench_gate_trials.py [--trials 100] [--busy] [--threshold 5%] [--more 10] [--only ROW ...]

The models are generated: a chain of like convolutions, the same with other weights, and chains with --more
percent fewer and more layers. Each trial is the whole command, in a new process.
Exits 1 if over 1% of a row are false alarms, or if under 90% of the slowdowns are found.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import numpy as np

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import save_model

LAYERS, CHANNELS = 50, 16
MOST_FALSE_ALARMS, FEWEST_FOUND = 0.01, 0.9

# It ends when its stdin closes, so it cannot outlive this script even if that is killed.
SPINNER = """
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
while True:
    pass
"""


def convolutions(path, layers, seed=0):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    value = graph.input((1, 24, 24, CHANNELS), name="image")
    for layer in range(layers):
        weights = rng.normal(0, (9 * CHANNELS) ** -0.5, (CHANNELS, 3, 3, CHANNELS)).astype(np.float32)
        operands = [value, graph.constant(weights), graph.constant(np.zeros(CHANNELS, np.float32))]
        value = graph.op(
            Op.CONV_2D,
            operands,
            name=f"layer{layer}" if layer < layers - 1 else "features",
            stride_h=1,
            stride_w=1,
        )
    save_model(graph.model(value), path)
    return path


def rows(folder, more, threshold):
    """By name: the command, and the verdicts that would be wrong."""
    step = round(LAYERS * more / 100)
    base, retrained = (
        convolutions(folder / "base.tflite", LAYERS),
        convolutions(folder / "retrained.tflite", LAYERS, 1),
    )
    faster, slower = (
        convolutions(folder / f"{count}.tflite", count, 2) for count in (LAYERS - step, LAYERS + step)
    )
    compare = ("compare", "--threshold", threshold, base)
    return {
        "gate-same": (("gate", base, "--baseline", base), {"fail"}),
        "gate-retrained": (("gate", retrained, "--baseline", base), {"fail"}),
        "gate-faster": (("gate", faster, "--baseline", base), {"fail"}),
        "compare-same": ((*compare, base), {"slower", "faster"}),
        "compare-slower": ((*compare, slower), {"same", "faster", "inconclusive"}),
    }


def trial(command):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "delegatebench", *command, "--format", "json"], stdout=subprocess.PIPE
    )
    if done.returncode > 1:
        sys.exit(done.returncode)
    report = json.loads(done.stdout)
    for check in report.get("checks", ()):
        if check["status"] == "fail":
            print(f"{check['name']}: {check['message']}", file=sys.stderr)
    return report["verdict"], time.perf_counter() - start


@contextmanager
def competing_process():
    with subprocess.Popen([sys.executable, "-c", SPINNER], stdin=subprocess.PIPE) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=100, help="for each row")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    parser.add_argument("--threshold", default="5%", help="for compare")
    parser.add_argument("--more", type=float, default=10, help="percent, in steps of 2")
    parser.add_argument("--only", nargs="+", metavar="ROW")
    arguments, is_missed = parser.parse_args(), False
    print("| Row | Verdicts | Median s |\n|---|---|--:|")
    with tempfile.TemporaryDirectory() as folder, competing_process() if arguments.busy else nullcontext():
        every = rows(Path(folder), arguments.more, arguments.threshold)
        for name in arguments.only or every:
            command, wrong = every[name]
            verdicts, secs = zip(*(trial(command) for _ in range(arguments.trials)), strict=True)
            counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())
            print(f"| {name} | {counts} | {median(secs):.1f} |", flush=True)
            allowed = 1 - FEWEST_FOUND if name == "compare-slower" else MOST_FALSE_ALARMS
            is_missed |= sum(verdict in wrong for verdict in verdicts) > round(allowed * len(verdicts), 6)
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
