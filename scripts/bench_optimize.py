"""`optimize` beside the stock recipes, on real XNNPACK with one thread.

    python -m scripts.bench_optimize FLOAT.tflite DATA TEST [STOCK.tflite ...] [-- FLAG ...]

`optimize` gets DATA, and the flags. Every file's similarity is taken on TEST, which it never sees.
`compare` times each against the float model. Exits 1 if the result has over twice the allowed error.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import delegatebench as db


def optimize(arguments):
    """Its report, its seconds, and the most memory that its processes held together."""
    with tempfile.TemporaryFile() as output:
        start, peak = time.monotonic(), 0
        command = [
            sys.executable,
            "-m",
            "delegatebench",
            "optimize",
            *map(str, arguments),
            "--format",
            "json",
        ]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)
        if process.returncode:
            sys.exit(f"optimize exited with {process.returncode}")
        output.seek(0)
        return json.load(output), time.monotonic() - start, peak


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    if cut < 3:
        sys.exit(__doc__)
    original, data, test, *stock = arguments[:cut]
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "optimized.tflite")
        report, seconds, peak = optimize([original, "--data", data, "--save", result, *arguments[cut + 1 :]])
        print(f"optimize took {seconds:.0f} s and {peak / 1e6:,.0f} MB, on {report['environment']['cpu']}\n")
        print("| File | Times as fast | Similarity | MB |\n|---|--:|--:|--:|")
        for path in [*map(Path, stock), result]:
            found = db.compare(original, path, data=test)
            similarity = found.similarity or 0
            figures = f"{1 / found.ratio.estimate:.2f} | {similarity:.4f} | {path.stat().st_size / 1e6:.1f}"
            print(f"| {path.stem} | {figures} |", flush=True)
    return int(1 - similarity > 2 * (1 - report["min_similarity"]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
