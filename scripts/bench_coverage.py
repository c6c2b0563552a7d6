"""What prediction costs: against litert-benchmark, as the graph grows, and on a 2.5 GB model.

Usage: bench_coverage.py MODEL   Needs 2.5 GB of temporary disk. Exits 1 on a missed target.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from delegatebench.model import DType, Model, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.graph import Source
from delegatebench.model.writer import save_model

TOOLS = Path(sys.executable).parent
SMALL, LARGE, MAX_GROWTH = 2_000, 20_000, 15
MAX_HUGE_MB = 300

# Runs a command in a fresh process, and prints its seconds and peak memory without those of the imports.
PROBE = """
import sys, time
import delegatebench.commands.coverage, delegatebench.reports.table
from delegatebench.backends.registry import default_backends
from delegatebench.runtime.usage import peak_rss_mb
from delegatebench.cli.main import main
default_backends()
idle, start = peak_rss_mb(), time.perf_counter()
assert not main(sys.argv[1:], standalone_mode=False)
print(time.perf_counter() - start, peak_rss_mb() - idle, peak_rss_mb())
"""


def wall_time(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def probe(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", PROBE, *map(str, arguments)], check=True, capture_output=True
    )
    return tuple(map(float, done.stdout.splitlines()[-1].split()))


def alternating(nodes):
    """Every delegate takes the int8 ADD, and none the ZEROS_LIKE."""
    graph = GraphBuilder()
    value = graph.input((1, 8, 8, 4), DType.INT8, Quantization.of(0.1))
    for _ in range(nodes // 2):
        value = graph.op(Op.ZEROS_LIKE, [graph.op(Op.ADD, [value, value], version=2)])
    return graph.model(value)


def huge():
    """Ten dense layers of 256 MB each. Untouched zeros take no memory here."""
    graph = GraphBuilder()
    value = graph.input((1, 8000))
    for _ in range(10):
        value = graph.op(
            Op.FULLY_CONNECTED, [value, graph.constant(np.zeros((8000, 8000), np.float32)), None]
        )
    return Model((graph.subgraph(value),), Source("huge", memoryview(b"")))


def rows(model, directory):
    """Each is what was measured, the figure, and whether it meets its target."""
    commands = [TOOLS / "delegatebench", "coverage", model], [TOOLS / "litert-benchmark", "--model", model]
    rounds = [[wall_time(*command) for command in commands] for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield (
        "`coverage` against `litert-benchmark`",
        f"{ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f}x",
        ours < theirs,
    )
    paths = [directory / f"{nodes}.tflite" for nodes in (SMALL, LARGE)]
    for nodes, path in zip((SMALL, LARGE), paths, strict=True):
        save_model(alternating(nodes), path)
    small, large = np.min([[probe("coverage", path) for path in paths] for _ in range(2)], axis=0)
    for column, (figure, unit) in enumerate([("Time", "s"), ("Memory", "MB")]):
        growth = large[column] / small[column]
        found = f"{small[column]:.1f} to {large[column]:.1f} {unit}: {growth:.1f}x"
        yield f"{figure}, {SMALL:,} to {LARGE:,} nodes", found, growth <= MAX_GROWTH
    save_model(huge(), path := directory / "huge.tflite")
    for command in ("inspect", "coverage"):
        peak = probe(command, path)[2]
        yield (
            f"Peak RSS of `{command}`, {path.stat().st_size / 1e9:.2f} GB model",
            f"{peak:.0f} MB",
            peak < MAX_HUGE_MB,
        )


def main(model):
    print("| Measure | Result | Target met |\n|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as directory:
        for measure, found, met in rows(model, Path(directory)):
            print(f"| {measure} | {found} | {'yes' if met else 'no'} |", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
