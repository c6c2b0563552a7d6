"""What Vela does with a file when it is run by hand, to hold the ethos-u backend against."""

import csv
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import delegatebench as db


def by_hand(path, accelerator):
    """Vela's figures for the untouched file, or None if it cannot compile it."""
    with TemporaryDirectory() as folder:
        flags = [f"--accelerator-config={accelerator}", f"--output-dir={folder}"]
        if subprocess.run(
            [sys.executable, "-m", "ethosu.vela", path, *flags], capture_output=True
        ).returncode:
            return None
        (summary,) = csv.DictReader(next(Path(folder).glob("*_summary_*.csv")).read_text().splitlines())
        graphs = db.load_model(next(Path(folder).glob("*_vela.tflite"))).subgraphs
        ops = Counter(
            (graph.index, node.op_name, node.name.replace("<unnamed>", ""))
            for graph in graphs
            for node in graph.nodes
        )
    return {
        "on the CPU": Counter({key: count for key, count in ops.items() if key[1] != "ethos-u"}),
        "partitions": sum(count for key, count in ops.items() if key[1] == "ethos-u"),
        "cycles": int(summary["cycles_total"]),
        "SRAM": float(summary["sram_memory_used"]) * 1024,
        "without a reason": [],
        "before an input": [],
    }


def by_backend(path, accelerator):
    """The same figures from a plan, for a model with one signature."""
    config = db.load_config({"backend": "ethos-u", "options": {"accelerator_config": accelerator}})
    plan = db.partition(db.load_model(path), config)
    left = [
        (graph.index, node)
        for graph in plan.subgraphs
        for node in graph.nodes
        if node.status != "delegated" and node.reasons[0].rule != "ethos-u.removed"
    ]
    order = {
        (graph.index, index): position
        for graph in plan.subgraphs
        for position, index in enumerate(index for each in graph.partitions for index in each.nodes)
    }
    return {
        "before an input": [
            node.index
            for graph in plan.subgraphs
            for node in graph.nodes
            if any(order[graph.index, each] > order[graph.index, node.index] for each in node.producers)
        ],
        "on the CPU": Counter((subgraph, node.op, node.name) for subgraph, node in left),
        "partitions": plan.coverage.partitions,
        "cycles": sum(node.cycles for node in plan.estimate.nodes),
        "SRAM": plan.estimate.sram_bytes,
        "without a reason": [node.index for _, node in left if node.status == "unknown"],
    }
