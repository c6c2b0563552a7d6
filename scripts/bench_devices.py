"""What the way to a worker costs: its start, and what ssh does to a latency. It starts an sshd on loopback.

python -m scripts.bench_devices MODEL
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import delegatebench as db
from delegatebench.inputs.values import bind, input_values
from delegatebench.measure.observation import Observation
from delegatebench.measure.single import time_alone
from delegatebench.targets.connecting import DeviceRequest, connect, device_target
from delegatebench.targets.target import Target
from tests.support.board import HOST, started_board

PAIRS = 30
BARE = [sys.executable, "-c", "import os, ai_edge_litert.interpreter; os._exit(0)"]


def bare_ms():
    start = time.perf_counter()
    subprocess.run(BARE, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, check=True)
    return (time.perf_counter() - start) * 1e3


def start_ms(target, binding):
    start = time.perf_counter()
    with target.start("litert", binding.config) as worker:
        worker.import_engine("litert")
        return (time.perf_counter() - start) * 1e3


def median_ms(target, binding):
    """As `run` times it."""
    observation = Observation("litert", binding)
    time_alone(target, observation, [input_values(binding)])
    return observation.typical_ms


def main(path):
    binding = bind(
        db.load_model(path), db.load_config({"backend": "xnnpack", "benchmark": {"min_secs": 0.3}})
    )
    with tempfile.TemporaryDirectory() as folder, started_board(Path(folder)) as board:
        os.environ["PATH"] = board.path
        request = DeviceRequest(f"ssh:{HOST}", str(board.python), None, None, (), None, False)
        with closing(connect(request)) as shell, device_target(shell, request) as remote:
            targets = Target(), remote
            starts = [[bare_ms(), *(start_ms(each, binding) for each in targets)] for _ in range(10)]
            times = np.zeros((PAIRS, 2))
            for pair in range(PAIRS):
                for side in (pair % 2, 1 - pair % 2):
                    times[pair, side] = median_ms(targets[side], binding)
    bare, here, there = np.median(starts, axis=0)
    print(
        f"Start: importing the runtime alone {bare:.0f} ms, a worker {here:.0f} ms, over ssh {there:.0f} ms"
    )
    low, ratio, high = np.percentile(times[:, 1] / times[:, 0], [25, 50, 75])
    here, there = np.median(times, axis=0)
    print(f"Median latency: {here:.3f} ms here, {there:.3f} ms over ssh")
    print(f"ssh over here, in {PAIRS} pairs of runs: median {ratio:.3f}, middle half {low:.3f} to {high:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
