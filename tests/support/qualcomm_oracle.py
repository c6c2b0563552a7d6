"""What apply_plugin_main says of an untouched file, and the same facts from our backend."""

import os
import re
import subprocess
from tempfile import TemporaryDirectory

import delegatebench as db
from delegatebench.backends.qualcomm.compiler.tool import LIBRARIES, PLUGINS, SDK, TOOL
from delegatebench.backends.qualcomm.options import DEFAULT_SOC
from delegatebench.config.binding import Binding
from delegatebench.model import Op
from delegatebench.partitioning.planner import placer_for


def by_hand(path):
    """Only from its log and its exit status."""
    status, log = _tool("partition", path)
    sizes = re.findall(r"\(new subgraphs graph\)LiteRtSubgraph : \[ #ops=(\d+)", log)
    fails = status or (sizes and _tool("apply", path)[0])  # Without a partition, there is nothing to compile.
    return {"sizes": sorted(map(int, sizes)), "compiles": not fails}


def by_backend(path):
    """An inlined composite counts as the nodes of its body, which only our plan's total can show."""
    model = db.load_model(path)
    placed = placer_for(Binding(model, db.load_config("qualcomm"))).finished
    sizes = [len(step.nodes) for steps in placed.steps for step in steps if step.is_accelerated]
    if any(node.op is Op.STABLEHLO_COMPOSITE for graph in model.subgraphs for node in graph.nodes):
        return {"partitions": len(placed.partitions or ()), "compiles": not placed.failure}
    return {"sizes": sorted(sizes), "compiles": not placed.failure}


def differences(path):
    expected, found = by_hand(path), by_backend(path)
    expected["partitions"] = len(expected["sizes"])
    return [f"{key}: {found[key]}, not {expected[key]}" for key in found if found[key] != expected[key]]


def _tool(command, path):
    home = SDK.folder
    with TemporaryDirectory() as scratch:
        done = subprocess.run(
            [
                *(home / TOOL, "--cmd", command, "--model", os.path.abspath(path), "--o", "out.tflite"),
                *("--soc_manufacturer", "Qualcomm", "--soc_model", DEFAULT_SOC, "--libs", home / PLUGINS),
            ],
            cwd=scratch,
            env=os.environ | {"LD_LIBRARY_PATH": ":".join(str(home / each) for each in LIBRARIES)},
            capture_output=True,
            text=True,
            errors="replace",
        )
    return done.returncode, done.stderr
