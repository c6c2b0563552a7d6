"""The ops of the tool's output. Our reader would refuse that file: it has lost sparsity, and some bodies."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from delegatebench.errors import EngineError
from delegatebench.model import Model
from delegatebench.model.compiled import DISPATCH

from .tool import OUTPUT_FILE, TITLE


class OutputOp(NamedTuple):
    is_dispatch: bool  # It stands for a partition.
    writes: list[str]


def read_output(folder: Path) -> list[list[OutputOp]]:
    """By subgraph."""
    try:
        root = schema.Model.GetRootAs((folder / OUTPUT_FILE).read_bytes())
        graphs = map(root.Subgraphs, range(root.SubgraphsLength()))
        return [
            [_op(root, graph, graph.Operators(n)) for n in range(graph.OperatorsLength())] for graph in graphs
        ]
    except (OSError, IndexError, TypeError, AttributeError, ValueError, struct.error) as cause:
        raise EngineError(f"{TITLE} reported success, and wrote no model that can be read.") from cause


def _op(root: Any, graph: Any, op: Any) -> OutputOp:
    tensors = (graph.Tensors(op.Outputs(n)) for n in range(op.OutputsLength()))
    is_dispatch = root.OperatorCodes(op.OpcodeIndex()).CustomCode() == DISPATCH.encode()
    return OutputOp(is_dispatch, [(tensor.Name() or b"").decode() for tensor in tensors])


def check_dispatches(output: list[list[OutputOp]], model: Model, count: int) -> None:
    earlier = sum(node.custom_code == DISPATCH for graph in model.subgraphs for node in graph.nodes)
    if sum(op.is_dispatch for graph in output for op in graph) - earlier != count:
        raise EngineError(f"the output of {TITLE} does not have the {count} partitions that it chose.")
