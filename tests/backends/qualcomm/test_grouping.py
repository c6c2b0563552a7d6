"""LiteRT groups every plugin's nodes alike, and Intel's plugin partitions without an SDK."""

import os
import random
import subprocess
from pathlib import Path

import ai_edge_litert
import pytest

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import saved
from tests.support.verdicts import placement

WHEEL = Path(ai_edge_litert.__file__).parent
# Intel's plugin and Qualcomm's both take the first three, and both lack the others.
INPUT_COUNTS = {Op.ABS: 1, Op.TANH: 1, Op.ADD: 2, Op.ZEROS_LIKE: 1, Op.ADD_N: 2}


def random_graph(rng):
    graph = GraphBuilder()
    values = [graph.input((1, 4)), graph.input((1, 4))]
    for op in rng.choices(list(INPUT_COUNTS), k=rng.randrange(4, 20)):
        values.append(graph.op(op, rng.sample(values[-5:], INPUT_COUNTS[op])))
    read = {tensor.index for node in graph.nodes for tensor in node.inputs}
    return graph.model(*(tensor for tensor in values[2:] if tensor.index not in read))


def intels_partitions(model, folder):
    """Each partition becomes a subgraph of its own."""
    output = folder / "partitioned.tflite"
    subprocess.run(
        [
            WHEEL / "tools/apply_plugin_main",
            *("--cmd=partition", "--soc_manufacturer=IntelOpenVINO", "--soc_model=PTL"),
            *(
                f"--libs={WHEEL}/vendors/intel_openvino/compiler",
                f"--model={saved(model, folder)}",
                f"--o={output}",
            ),
        ],
        env=os.environ | {"LD_LIBRARY_PATH": f"{os.environ['OPENVINO_LIBS']}:{WHEEL}"},
        capture_output=True,
        check=True,
    )
    indices = {node.name: node.index for node in model.subgraphs[0].nodes}
    return sorted(
        sorted(indices[n.name] for n in graph.nodes) for graph in db.load_model(output).subgraphs[1:]
    )


@pytest.mark.skipif(
    "OPENVINO_LIBS" not in os.environ, reason="scripts/test-plugin-grouping installs OpenVINO"
)
def test_random_graphs_are_grouped_as_intels_plugin_groups_them(tmp_path):
    rng, unlike_the_runtime = random.Random(0), 0
    for model in (random_graph(rng) for _ in range(30)):
        ours, _ = placement(model, "qualcomm")
        assert ours == intels_partitions(model, tmp_path)
        runtimes, _ = placement(model, "xnnpack")
        unlike_the_runtime += ours != sorted(runtimes)
    assert unlike_the_runtime >= 10
