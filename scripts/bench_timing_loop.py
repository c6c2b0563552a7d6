"""Our timing loop against a bare Interpreter.invoke, interleaved in one process.

Usage: bench_timing_loop.py MODEL...   Exits 1 if a median is off by more than both 3% and 3 µs.
"""

import sys
from contextlib import closing
from pathlib import Path
from time import perf_counter_ns

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import delegatebench as db
from delegatebench.engines.registry import create_engine
from delegatebench.inputs.values import bind, input_values
from delegatebench.runtime.timing import Budget, time_invokes

PAIRS, ROUNDS, BLOCK = 8, 20, 10
MAX_SHARE, MAX_MICROSECONDS = 0.03, 3.0


def time_bare(interpreter, feeds):
    samples = []
    for _ in range(BLOCK):
        for index, value in feeds:
            interpreter.set_tensor(index, value)
        start = perf_counter_ns()
        interpreter.invoke()
        samples.append(perf_counter_ns() - start)
    return samples


def medians(path):
    """Over several instances of each, since where an instance's weights land in memory moves its speed."""
    binding = bind(db.load_model(path), db.load_config("xnnpack"))
    ours, bare = [], []
    for _ in range(PAIRS):
        interpreter = Interpreter(path, num_threads=1)
        interpreter.allocate_tensors()
        feeds = list(
            zip(
                (detail["index"] for detail in interpreter.get_input_details()),
                input_values(binding),
                strict=True,
            )
        )
        with closing(create_engine("litert", binding)) as engine:
            for _ in range(ROUNDS):  # A block's first run refills the caches, so it is left out.
                ours.extend(
                    time_invokes(engine.link.service.runner, input_values(binding), Budget(BLOCK))[1:]
                )
                bare.extend(time_bare(interpreter, feeds)[1:])
    return np.median(ours) / 1e3, np.median(bare) / 1e3


def main(paths):
    print("| Model | Ours, µs | Bare, µs | Difference |\n|---|--:|--:|--:|")
    missed = False
    for path in paths:
        ours, bare = medians(path)
        missed |= abs(ours - bare) > max(MAX_SHARE * bare, MAX_MICROSECONDS)
        print(
            f"| {Path(path).stem} | {ours:.1f} | {bare:.1f} | {ours - bare:+.1f} µs, {ours / bare - 1:+.1%} |"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
