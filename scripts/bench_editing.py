"""What an edit costs: in memory against loading a 100 MB model, and in time as the graph grows.

Usage: bench_editing.py   Exits 1 on a missed target.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.editor import Editor
from delegatebench.model.writer import save_model

MAX_EXTRA_MB = 50
SMALL, LARGE, MAX_GROWTH = 2_000, 20_000, 15

# In a fresh process, prints the peak MB allocated and resident after loading, then after editing and saving.
PROBE = """
import sys, tracemalloc
from pathlib import Path
from delegatebench.runtime.usage import peak_rss_mb
from delegatebench.model import Op
from delegatebench.model.editor import Editor
from delegatebench.model.loader import load_model
from delegatebench.model.writer import save_model
tracemalloc.start()
model = load_model(sys.argv[1])
print(tracemalloc.get_traced_memory()[1] / 1e6, peak_rss_mb())
editor, node = Editor(model), model.subgraphs[0].nodes[1]
editor.replace(node).node(Op.RELU6, node.inputs, node.outputs)
save_model(editor.finish(), Path(sys.argv[2]))
print(tracemalloc.get_traced_memory()[1] / 1e6, peak_rss_mb())
"""


def dense(layers, width):
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    value = graph.input((1, width))
    for _ in range(layers):
        weights = graph.constant(rng.random((width, width), np.float32))
        value = graph.op(Op.RELU, [graph.op(Op.FULLY_CONNECTED, [value, weights, None])])
    return graph.model(value)


def seconds_to_replace_every_activation(model):
    start = time.process_time()
    editor = Editor(model)
    for node in model.subgraphs[0].nodes[1::2]:
        editor.rewire(node.output, editor.after(node).op(Op.RELU6, node.inputs))
    editor.remove_dead_nodes()
    editor.finish()
    return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as directory:
        save_model(dense(25, 1000), path := Path(directory, "dense.tflite"))
        command = [sys.executable, "-c", PROBE, path, Path(directory, "edited.tflite")]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        print(f"Replacing one node of a {path.stat().st_size / 1e6:.0f} MB model and saving it:")
    loaded, edited = np.loadtxt(lines)
    for measure, before, after in zip(("allocated", "resident"), loaded, edited, strict=True):
        print(f"  peak {measure}: {after:.1f} MB, against {before:.1f} MB to load it ({after - before:+.1f})")
    models = [dense(nodes // 2, 2) for nodes in (SMALL, LARGE)]
    small, large = np.min([list(map(seconds_to_replace_every_activation, models)) for _ in range(3)], axis=0)
    print(f"Editing {SMALL:,} and {LARGE:,} nodes: {small:.2f} and {large:.2f} s ({large / small:.1f}x)")
    return int(max(edited - loaded) >= MAX_EXTRA_MB or large / small > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main() if len(sys.argv) == 1 else __doc__)
