"""What `fix` does to real XNNPACK's time, and how long it takes itself.

bench_fix.py speed MODEL... [FLAG...]   Before and after. Exits 1 if a result is slower, or was not timed.
bench_fix.py cost MODEL                 Beside litert-benchmark, and with ten times the nodes.

The flags go to `compare`, such as the --shape that a model with open dimensions needs.
"""

import json
import subprocess
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import save_model

TOOL = (sys.executable, "-m", "delegatebench")
MOST_OVER_UPSTREAM, MOST_FOR_TENFOLD = 10, 15


def speed(arguments, fixed):
    """`compare` times the saved file afresh, so the figure is not the one that `fix` chose by."""
    paths = list(takewhile(lambda word: not word.startswith("--"), arguments))
    flags = [*arguments[len(paths) :], "--format", "json"]
    print("| Model | Partitions | Before, ms | After, ms | Ratio | Verdict |\n|---|---|--:|--:|--:|---|")
    is_missed = False
    for path in paths:
        try:
            result = db.fix(db.load_model(path), db.load_config("xnnpack"), freeze=True)
        except db.DelegateBenchError as error:
            print(f"{Path(path).stem} was not fixed: {error}", file=sys.stderr)
            continue
        if not result.to_dict()["is_changed"]:
            continue
        result.save(fixed)
        done = subprocess.run([*TOOL, "compare", path, fixed, *flags], stdout=subprocess.PIPE)
        if done.returncode:
            print(f"| {Path(path).stem} | | | | | not timed |", flush=True)
            is_missed = True
            continue
        report = json.loads(done.stdout)
        counts = [side["placement"]["coverage"]["partitions"] for side in report["results"]]
        old, new = (side["measurements"][0]["latency_ms"]["min"] for side in report["results"])
        cells = f"{counts[0]} to {counts[1]} | {old:.3g} | {new:.3g} | {report['ratio']['estimate']:.2f}"
        print(f"| {Path(path).stem} | {cells} | {report['verdict']} |", flush=True)
        is_missed |= report["verdict"] == "slower"
    return is_missed


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def chain(blocks, path):
    graph = GraphBuilder()
    value = graph.input((1, 8, 4))
    for _ in range(blocks):
        flat = graph.op(Op.TANH, [graph.op(Op.SQUEEZE, [value], (8, 4))])
        value = graph.op(Op.ADD, [graph.op(Op.EXPAND_DIMS, [flat, graph.constant(0)], value.shape), value])
    save_model(graph.model(value), path)
    return path


def cost(path, fixed):
    upstream = seconds(Path(sys.executable).with_name("litert-benchmark"), "--model", path)
    ours = seconds(*TOOL, "fix", path, "--save", fixed)
    print(f"fix: {ours:.1f} s; litert-benchmark: {upstream:.1f} s; {ours / upstream:.1f} times")
    small, large = (
        seconds(*TOOL, "fix", chain(n, fixed.with_name("chain.tflite")), "--save", fixed) for n in (500, 5000)
    )
    print(f"2,000 nodes: {small:.1f} s; 20,000 nodes: {large:.1f} s; {large / small:.1f} times")
    return ours / upstream > MOST_OVER_UPSTREAM or large / small > MOST_FOR_TENFOLD


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("speed", "cost"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "fixed.tflite"
        sys.exit(int(speed(sys.argv[2:], output) if sys.argv[1] == "speed" else cost(sys.argv[2], output)))
