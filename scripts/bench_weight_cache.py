"""Real XNNPACK's own init time on a 32 MB dense model, with a cold and a warm weight cache.

Usage: bench_weight_cache.py   Exits 1 unless warm is at least five times faster.
"""

import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.registry import create_engine
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import save_model

WIDTH, LAYERS, ROUNDS = 1024, 8, 9
MIN_SPEED_UP = 5


def dense_model():
    rng, graph = np.random.default_rng(0), GraphBuilder()
    value = graph.input((1, WIDTH))
    for _ in range(LAYERS):
        weights = graph.constant(rng.standard_normal((WIDTH, WIDTH), np.float32) / 32)
        value = graph.op(Op.FULLY_CONNECTED, [value, weights, None])
    return graph.model(value)


def start(path, cache, status):
    """Init and verification, in milliseconds."""
    config = db.load_config({"backend": "xnnpack", "options": {"weight_cache_file_path": cache}})
    with closing(create_engine("litert", Binding(db.load_model(path), config))) as engine:
        assert (engine.cache and engine.cache.status) == status, engine.notices
        return engine.init_ms, engine.cache.verify_ms if engine.cache else 0.0


def main():
    with tempfile.TemporaryDirectory() as directory:
        save_model(dense_model(), path := Path(directory, "dense.tflite"))
        caches = [Path(directory, f"{number}.cache") for number in range(ROUNDS)]
        rounds = [(start(path, None, None), start(path, c, "miss"), start(path, c, "hit")) for c in caches]
    plain, cold, warm = (
        [*map(statistics.median, zip(*kind, strict=True))] for kind in zip(*rounds, strict=True)
    )
    print("| Start | XNNPACK's init | Our verification |\n|---|---|---|")
    for name, (init_ms, verify_ms) in {"No cache": plain, "Cold cache": cold, "Warm cache": warm}.items():
        print(f"| {name} | {init_ms:.1f} ms | {f'{verify_ms:.1f} ms' if verify_ms else 'none'} |")
    print(f"\nWarm is {cold[0] / warm[0]:.0f}x faster than cold, {plain[0] / warm[0]:.0f}x than no cache.")
    return int(cold[0] / warm[0] < MIN_SPEED_UP)


if __name__ == "__main__":
    sys.exit(main())
