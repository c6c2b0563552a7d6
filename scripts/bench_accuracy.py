"""The time of `accuracy` against a bare loop of both interpreters, and its memory with ten times the samples.

    python scripts/bench_accuracy.py INT8.tflite FLOAT.tflite [SAMPLES]

The models are classifiers with one input. The bare loop maps the samples, quantizes each, runs both models
and counts top-1. Both are whole processes, run in turn. Exits 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from ai_edge_litert.interpreter import Interpreter

ROUNDS, MOST_TIME, MOST_MEMORY = 3, 1.3, 1.05


def bare_loop(int8, f32, data, labels):
    interpreters = [Interpreter(path, num_threads=1) for path in (int8, f32)]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    ends = [(each.get_input_details()[0], each.get_output_details()[0]["index"]) for each in interpreters]
    right = [0, 0]
    for sample, label in zip(np.load(data, mmap_mode="r"), np.load(labels), strict=True):
        for side, (interpreter, (source, output)) in enumerate(zip(interpreters, ends, strict=True)):
            value, (scale, zero) = sample[None], source["quantization"]
            if scale:
                value = (np.round(value / scale) + zero).clip(-128, 127).astype(np.int8)
            interpreter.set_tensor(source["index"], value)
            interpreter.invoke()
            right[side] += interpreter.get_tensor(output).argmax() == label
    print(right)


def write_samples(directory, f32, count):
    shape, rng = Interpreter(f32).get_input_details()[0]["shape"][1:].tolist(), np.random.default_rng(0)
    paths = [str(directory / f"{name}{count}.npy") for name in ("x", "y")]
    rows = np.lib.format.open_memmap(paths[0], "w+", np.float32, (count, *shape))
    for row in rows:
        row[...] = rng.random(shape, np.float32) * 2 - 1
    rows.flush()
    np.save(paths[1], rng.integers(0, 2, count))
    return paths


def measured(*arguments):
    """Wall seconds, CPU seconds, and the peak RSS of all its processes together, in MB."""
    start, before, peak = time.perf_counter(), sum(psutil.Process().cpu_times()[2:4]), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *arguments], **quiet)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        time.sleep(0.1)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, sum(psutil.Process().cpu_times()[2:4]) - before, peak / 1e6


def main(int8, f32, count="2000"):
    def ours(data, labels, *flags):
        files = ("--reference", f32, "--data", data, "--labels", labels)
        return measured("-m", "delegatebench", "accuracy", int8, *files, *flags)

    with tempfile.TemporaryDirectory() as directory:
        few, many = (write_samples(Path(directory), f32, n) for n in (int(count) // 10, int(count)))
        rounds = [
            (measured(__file__, "--bare", int8, f32, *many), ours(*many, "--no-layers"), ours(*many))
            for _ in range(ROUNDS)
        ]
        small = [ours(*few, "--no-layers")[2], ours(*few)[2]]
    bare, *runs = (
        [median(figures) for figures in zip(*side, strict=True)] for side in zip(*rounds, strict=True)
    )
    print(f"bare loop: {bare[0]:.1f} s, {bare[1]:.1f} s of CPU")
    for name, (wall, cpu, peak), fewer in zip(("--no-layers", "with layers"), runs, small, strict=True):
        print(
            f"{name}: {wall:.1f} s ({wall / bare[0]:.2f} times), {cpu:.1f} s of CPU; "
            f"{peak:.0f} MB, and {fewer:.0f} MB with a tenth of the samples"
        )
    return runs[0][0] > MOST_TIME * bare[0] or runs[0][2] > MOST_MEMORY * small[0]


if __name__ == "__main__":
    sys.exit(bare_loop(*sys.argv[2:]) if sys.argv[1] == "--bare" else main(*sys.argv[1:]))
